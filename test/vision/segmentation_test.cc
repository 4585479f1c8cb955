#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "data/array_file.h"
#include "data/image/masks.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

using Pixels = std::vector<uint16_t>;

// A bright rectangle, which is class 1, and a brighter one, which is class 2.
Pixels Classes(uint64_t seed, int64_t height, int64_t width) {
  Pixels classes(height * width);
  for (uint16_t label = 1; label <= 2; ++label) {
    const auto top = static_cast<int64_t>(Random(seed).Bits(label) % (height / 2));
    const auto left = static_cast<int64_t>(Random(seed).Bits(label + 2) % (width / 2));
    for (int64_t y = top; y < top + height / 2; ++y)
      std::fill_n(&classes[y * width + left], width / 2, label);
  }
  return classes;
}

void WriteGrey(const fs::path& path, Pixels values, int64_t width, uint16_t factor = 1,
               bool palette = false) {
  for (uint16_t& value : values) value *= factor;
  fs::create_directories(fs::absolute(path).parent_path());
  WriteBytes(path, EncodeMask(values, width, palette));
}

void WritePairs(const std::string& folder, int count, uint64_t seed, int64_t height = 32,
                int64_t width = 32) {
  for (int i = 0; i < count; ++i) {
    const Pixels classes = Classes(seed + i, height, width);
    WriteGrey(fmt::format("{}/images/{}.png", folder, i), classes, width, 100);
    WriteGrey(fmt::format("{}/masks/{}.png", folder, i), classes, width, 1, i % 2 == 0);
  }
}

Pixels MaskIn(const std::string& path, const Shape& shape,
              const std::vector<int32_t>& values = {}) {
  std::vector<int32_t> classes(shape.size());
  ReadMask(path, {.shape = shape, .stretch = true}, values, classes.data());
  return {classes.begin(), classes.end()};
}

class Segmentation : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    WritePairs("data/train", 24, 0);
    WritePairs("data/test", 6, 100, 48, 40);
    WriteBytes("unet.conf", ReadBytes(SourceFolder() / "conf/unet.conf"));
  }

  Outcome TrainUNet(const std::string& more) const {
    return Lamina(
        "train unet.conf --json --set layer.data.store_conf.shape=[3,32,32] --set "
        "layer.data.store_conf.batchsize=4 "
        "--set layer.logits.convolution_conf.num_filters=3 --set precision=kFP32 " +
        more);
  }
};
LAMINA_ON_EACH_DEVICE(Segmentation);

TEST_P(Segmentation, TheUNetLearnsMasksAndPredictWritesThem) {
  const Outcome trained = TrainUNet("--set epochs=20");
  ASSERT_EQ(trained.status, 0) << trained.err;
  const auto scores = nlohmann::json::parse(trained.out).at("test");
  EXPECT_GT(scores.at("iou"), 0.85);
  EXPECT_GT(scores.at("dice"), scores.at("iou"));

  const Outcome predicted =
      Lamina("predict runs/unet/model.safetensors data/test/images --masks out");
  ASSERT_EQ(predicted.status, 0) << predicted.err;
  EXPECT_EQ(ReadImage("out/5.png").height, 48);
  const Pixels mask = MaskIn("out/5.png", {48, 40}), truth = Classes(105, 48, 40);
  EXPECT_GT(
      std::inner_product(mask.begin(), mask.end(), truth.begin(), 0, std::plus(), std::equal_to()),
      0.92 * 48 * 40);
  EXPECT_THAT(
      Lamina("predict runs/unet/model.safetensors data/test/images --masks data/test/images").err,
      HasSubstr("would overwrite the image"));
}

TEST_P(Segmentation, StreamedAndListedMasksTrainTheSame) {
  const auto model = [&](const std::string& name, const std::string& more) {
    const Outcome outcome =
        TrainUNet("--set epochs=1 --set cluster.workspace=" + name + " " + more);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return WeightsOf(name + "/model.safetensors");
  };
  const NamedBlobs expected = model("whole", "");
  EXPECT_TRUE(Near(model("streamed", "--set layer.data.store_conf.stream=true"), expected, 0));
  std::string list;
  for (const ListedImage& image : ListFolder("data/train/images", kLatestImageRules))
    list += fmt::format("images/{0},masks/{0}\n", fs::path(image.path).filename().string());
  WriteBytes("data/train/list.csv", list);
  std::string job = ReadBytes("unet.conf");
  const std::string folders = R"(path: "data/train/images"  label_path: "data/train/masks")";
  WriteBytes("unet.conf",
             job.replace(job.find(folders), folders.size(), R"(path: "data/train/list.csv")"));
  EXPECT_TRUE(Near(model("listed", ""), expected, 0));
}

TEST_P(Segmentation, AMaskThatIsWrongIsNamed) {
  const auto error = [&] {
    const Outcome outcome = TrainUNet("--set epochs=1");
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  WriteGrey("data/train/masks/3.png", Classes(3, 32, 16), 16);
  EXPECT_THAT(error(), Mentions("masks/3.png", "times as wide as high"));
  WriteGrey("data/train/masks/3.png", Classes(3, 32, 32), 32, 7);
  EXPECT_THAT(error(), Mentions("masks", "3 classes"));
  WriteBytes("data/train/masks/3.png", "\xFF\xD8\xFF");
  EXPECT_THAT(error(), Mentions("masks/3.png", "must be a PNG"));
  fs::remove("data/train/masks/3.png");
  EXPECT_THAT(error(), Mentions("images/3.png", "has no mask"));
}

TEST_P(Segmentation, BlackAndWhiteMasksWithoutTheirValuesGetAWarning) {
  EXPECT_THAT(TrainUNet("--set epochs=1").err, Not(HasSubstr("mask_value")));
  for (int i = 0; i < 24; ++i) {
    Pixels classes = Classes(i, 32, 32);
    std::ranges::replace(classes, 2, 1);
    WriteGrey(fmt::format("data/train/masks/{}.png", i), classes, 32, 255);
  }
  EXPECT_THAT(TrainUNet("--set epochs=1 --workspace without").err,
              Mentions("data/train/images", "only the values 0 and 255", "mask_value: [0, 255]"));
  EXPECT_THAT(
      TrainUNet(
          "--set epochs=1 --workspace with --set layer.data@train.image_conf.mask_value=[0,255]")
          .err,
      Not(HasSubstr("only the values")));
}

TEST_P(Segmentation, MasksKeepTheirValuesInEachKindOfPng) {
  WriteGrey("palette.png", {0, 3, 255, 1}, 2, 1, true);
  EXPECT_EQ(MaskIn("palette.png", {2, 2}), (Pixels{0, 3, 255, 1}));
  WriteGrey("deep.png", {0, 300, 65535, 1}, 2);
  EXPECT_EQ(MaskIn("deep.png", {2, 4}), (Pixels{0, 0, 300, 300, 65535, 65535, 1, 1}));
  WriteGrey("grey.png", {0, 128, 255, 128}, 2);
  EXPECT_EQ(MaskIn("grey.png", {2, 2}, {128, 0}), (Pixels{1, 0, 255, 0}));
  EXPECT_THAT(ErrorOf([] {
                MaskIn("palette.png", {2, 2}, {0, 255});
              }),
              Mentions("palette.png", "is 1", "mask_value"));
}

TEST_P(Segmentation, IouAndDiceAreMeansOverTheClassesThatOccur) {
  WriteNpy("x.npy",
           Blob::From<float>({1, 3, 1, 6}, {1, 1, 0, 0, 0, 1, 0, 0, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0}));
  WriteNpy("y.npy", Blob::From<int32_t>({1, 1, 6}, {0, 1, 1, 1, 9, 0}));
  const TrainResult result = TrainHere(Job::FromText(R"(
      train_steps: 0  neuralnet {
        layer { name: "data" type: kArrayInput store_conf { path: "x.npy" label_path: "y.npy" batchsize: 2 } }
        layer { name: "scale" type: kLayerScale }
        layer { name: "loss" type: kSoftmaxLoss softmaxloss_conf { axis: 1 ignore_label: 9 } }
        layer { name: "overlap" type: kIoU srclayers: ["scale", "data"] } })"));
  // Each of the classes 0 and 1 has 2 pixels right, of 3 in either and 5 in both together.
  EXPECT_NEAR(result.scores.at(Phase::kTest).values.at("iou"), 2.0 / 3, 1e-9);
  EXPECT_NEAR(result.scores.at(Phase::kTest).values.at("dice"), 4.0 / 5, 1e-9);
}

}  // namespace
}  // namespace lamina::test

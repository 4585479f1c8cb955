// Images and arrays as other programs write them, and the labels that come with them.
#include <fmt/format.h>
#include <png.h>

#include "data/array_file.h"
#include "data/image/image.h"
#include "lamina/predictor.h"
#include "model/model_file.h"
#include "support/fixtures.h"
#include "support/samples.h"
#include "support/zip.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

class DataFiles : public FolderTest {
 protected:
  // One inner product between an input layer with these fields and a loss.
  static Job LinearJob(const std::string& input, int outputs = 2,
                       const std::string& loss = "kSoftmaxLoss") {
    WriteBytes("job.conf",
               fmt::format(R"(epochs: 40 updater {{ type: kAdam learning_rate {{ base_lr: 0.01 }} }}
      neuralnet {{ layer {{ name: "data" {} }}
                  layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: {} }} }}
                  layer {{ name: "loss" type: {} }} }})",
                           input, outputs, loss));
    return Job::FromFile("job.conf", {"layer.data.store_conf.batchsize=4"});
  }
  static std::string ImageInput(const std::string& path,
                                const std::string& more = "std_value: 255") {
    return fmt::format(
        "type: kImageFolderInput store_conf {{ path: '{}' shape: [1, 8, 8] batchsize: 4 {} }}",
        path, more);
  }
  static Dataset Load(const Job& job) {
    const NetSpec net = *SelectNet(job, Phase::kTrain);
    return Feed(*net.Inputs()[0], {}).Load();
  }
  static Outcome TrainByCommand() { return Shell("lamina train job.conf --device cpu"); }

  // 8x8, whose left or right half is `drawn`. The rest is 0, and so transparent if it has alpha.
  template <class Pixel>
  static void WriteHalves(uint32_t format, const std::function<Pixel(int)>& drawn) {
    for (int i = 0; i < 8; ++i) {
      std::vector<Pixel> pixels(64);
      for (int p = 0; p < 64; ++p) pixels[p] = (p % 8 < 4) == (i < 4) ? drawn(i) : Pixel{};
      png_image png{};
      png.version = PNG_IMAGE_VERSION;
      png.width = png.height = 8;
      png.format = format;
      const fs::path path = fmt::format("d/{}/{}.png", i < 4 ? "a" : "b", i);
      fs::create_directories(path.parent_path());
      ASSERT_NE(png_image_write_to_file(&png, path.c_str(), 0, pixels.data(), 0, nullptr), 0);
    }
  }

  // Line i is "<i>.png" and the label.
  static void WriteList(const std::vector<std::string>& labels) {
    std::string list;
    for (size_t i = 0; i < labels.size(); ++i) {
      fs::copy(SamplePath("images/rgba.png"), fmt::format("{}.png", i),
               fs::copy_options::overwrite_existing);
      list += fmt::format("{}.png{}\n", i, labels[i]);
    }
    WriteBytes("list.txt", list);
  }

  // nchw.npy and nhwc.npy hold the same 12 images of [3, 5, 6], each bright in its class's channel.
  static void WriteBothLayouts() {
    std::vector<uint8_t> planar(12 * 90);
    std::vector<uint8_t> last(planar.size());
    std::vector<int32_t> labels;
    for (int n = 0; n < 12; ++n) {
      labels.push_back(n % 3);
      for (int i = 0; i < 90; ++i)
        planar[90 * n + i] = last[90 * n + i % 30 * 3 + i / 30] =
            (i / 30 == n % 3 ? 150 : 0) + i + n;
    }
    WriteNpy("nchw.npy", Blob::From({12, 3, 5, 6}, planar));
    WriteNpy("nhwc.npy", Blob::From({12, 5, 6, 3}, last));
    WriteNpy("y.npy", Blob::From({12}, labels));
  }
  static std::string ArrayInput(const std::string& path, const std::string& more = "") {
    return fmt::format(
        "type: kArrayInput store_conf {{ path: '{}' batchsize: 4 std_value: 255 {} }}", path, more);
  }
};

TEST_F(DataFiles, EveryKindOfImageHasThePixelsThatItsWriterGaveIt) {
  int count = 0;
  for (const fs::path& path : fs::directory_iterator(SamplePath("images"))) {
    const Blob expected =
        ArrayFile(SamplePath("expected.npz:" + path.filename().string())).Read(DType::kFloat32);
    const Blob planes(expected.shape());
    const ImageTraits traits = ReadImage(path, {expected.shape()}, planes.dtype(), planes.raw());
    // Mixing with the background rounds, and so do the conversions of JPEG's colours.
    const std::string name = path.filename();
    const bool rounded = traits.transparent || name == "cmyk.jpg" || name == "jpeg.tif";
    EXPECT_TRUE(Near(planes, expected, rounded ? 1 : 1e-4)) << name;
    EXPECT_EQ(traits.has_more_frames, name == "frames.webp" || name == "pages.tiff") << name;
    ++count;
  }
  EXPECT_GT(count, 30);
}

TEST_F(DataFiles, AnImageThatIsCutShortOrOfAnotherKindIsRefused) {
  for (const std::string name :
       {"rgb.bmp", "p.bmp", "rgb.webp", "rgb.tif", "cmyk.tif", "deep-tiles.tif"}) {
    const std::string whole = ReadBytes(SamplePath("images/" + name));
    WriteBytes("cut", whole.substr(0, whole.size() - 8));
    EXPECT_THAT(ErrorOf([] { ReadImage("cut"); }), HasSubstr("cut short")) << name;
  }
  EXPECT_THAT(ErrorOf([] { ReadImage(SamplePath("unread.gif")); }), Mentions("GIF", "WebP"));
  EXPECT_THAT(ErrorOf([] { ReadImage(SamplePath("bands.tif")); }), HasSubstr("5 channels"));
}

TEST_F(DataFiles, AFolderGivesEveryFormatAndItsClassesAreLogged) {
  for (const std::string name : {"cat", "dog"}) {
    fs::create_directories("d/" + name);
    for (const char* file : {"rgb.jfif", "rgb.webp", "rgb.bmp", "rgb.tif"})
      fs::copy(SamplePath("images/") + file, "d/" + name);
  }
  fs::copy(SamplePath("unread.gif"), "d/dog");
  LinearJob(ImageInput("d"));
  EXPECT_THAT(TrainByCommand().err,
              Mentions("8 images in 2 classes: \"cat\" (4), \"dog\" (4)", "leaving out 1 file"));
  EXPECT_THAT(Shell("lamina predict runs/job/model.safetensors d/cat/rgb.webp").out,
              testing::StartsWith("prediction,p_cat,p_dog\n"));
  EXPECT_THAT(Shell("lamina predict runs/job/model.safetensors d/dog/unread.gif").err,
              HasSubstr("GIF"));
}

TEST_F(DataFiles, DrawingsAreLaidOnTheBackground) {
  using GreyAlpha = std::array<uint8_t, 2>;
  WriteHalves<GreyAlpha>(PNG_FORMAT_GA, [](int) { return GreyAlpha{0, 255}; });
  const Job job = LinearJob(ImageInput("d"));
  EXPECT_THAT(Load(job).features.Reshaped({64, 8}).Rows(0, 1).ToVector<int32_t>(),
              ElementsAre(0, 0, 0, 0, 255, 255, 255, 255));
  const Outcome trained = TrainByCommand();
  EXPECT_THAT(trained.out, HasSubstr("accuracy 1.0000"));
  EXPECT_THAT(trained.err, HasSubstr("laid on white"));

  WriteHalves<GreyAlpha>(PNG_FORMAT_GA, [](int) { return GreyAlpha{255, 255}; });
  EXPECT_THAT(TrainByCommand().err, HasSubstr("image_conf { background: 0 }"));
  LinearJob(ImageInput("d") + " image_conf { background: 0 }");
  EXPECT_THAT(TrainByCommand().out, HasSubstr("accuracy 1.0000"));
  EXPECT_THAT(Shell("lamina predict runs/job/model.safetensors d/b/7.png").out, HasSubstr("\nb,"));
}

TEST_F(DataFiles, SixteenBitsAreAllKept) {
  WriteHalves<uint16_t>(PNG_FORMAT_LINEAR_Y, [](int i) { return 100 + i; });
  LinearJob(ImageInput("d"));
  EXPECT_THAT(TrainByCommand().err, HasSubstr("std_value: 0.416"));
  const Job job = LinearJob(ImageInput("d", "std_value: 0.4"));
  EXPECT_NEAR(Load(job).features.ToVector<float>()[0], 100 / 257.0, 1e-6);
  const Outcome trained = TrainByCommand();
  EXPECT_THAT(trained.out, HasSubstr("accuracy 1.0000"));
  EXPECT_THAT(trained.err, Not(HasSubstr("std_value")));
  ASSERT_EQ(
      Shell("lamina predict runs/job/model.safetensors d/a/0.png --layer data -o p.npy").status, 0);
  EXPECT_NEAR(ArrayFile("p.npy").Read(DType::kFloat32).ToVector<float>()[0], 100 / 257.0 / 0.4,
              1e-5);

  // An image of 8 bits has the same values beside deep ones as alone, and in a stream.
  fs::copy(SamplePath("images/rgb.bmp"), "d/b/8.bmp");
  const Blob alone({1, 1, 8, 8}, DType::kUInt8);
  ReadImage("d/b/8.bmp", {{1, 8, 8}}, alone.dtype(), alone.raw());
  EXPECT_TRUE(Near(Load(job).features.Rows(8, 1), alone.As(DType::kFloat32), 0));
  const NamedBlobs expected = WeightsOf(Train(job, {.device = "cpu"}).model);
  const Job streamed = LinearJob(ImageInput("d", "std_value: 0.4 stream: true"));
  EXPECT_TRUE(Near(WeightsOf(Train(streamed, {.device = "cpu"}).model), expected, 0));
}

TEST_F(DataFiles, AListHoldsTargets) {
  for (const auto& labels :
       {std::vector<std::string>{" 2.0", " 3.6", " -4"}, {";2", ";3,6", ";-4"}}) {
    WriteList(labels);
    const Job job = LinearJob(ImageInput("list.txt"), 1, "kMSELoss");
    EXPECT_THAT(Load(job).labels.ToVector<float>(), ElementsAre(2, 3.6F, -4));
    EXPECT_EQ(TrainByCommand().status, 0);
  }
  EXPECT_THAT(ErrorOf([] { Load(LinearJob(ImageInput("list.txt"), 5)); }),
              Mentions("list.txt:2", "3,6", "kMSELoss"));
  // The loss decides what whole numbers are.
  WriteList({" 23", " 1.0"});
  EXPECT_EQ(Load(LinearJob(ImageInput("list.txt"), 1, "kMSELoss")).labels.dtype(), DType::kFloat32);
  EXPECT_EQ(Load(LinearJob(ImageInput("list.txt"), 24)).labels.dtype(), DType::kInt32);
}

TEST_F(DataFiles, AListHoldsSeveralLabels) {
  for (const auto& labels : {std::vector<std::string>{" 0 0 1", " 1 0 1"},
                             {",0,0,1", ",1,0,1"},
                             {"\t0\t0\t1", "\t1\t0\t1"},
                             {",\"[0, 0, 1]\"", ",\"[1, 0, 1]\""}}) {
    WriteList(labels);
    const Blob read = Load(LinearJob(ImageInput("list.txt"), 3, "kSigmoidLoss")).labels;
    EXPECT_EQ(read.shape(), Shape({2, 3}));
    EXPECT_THAT(read.ToVector<int32_t>(), ElementsAre(0, 0, 1, 1, 0, 1));
  }
  EXPECT_THAT(TrainByCommand().out, HasSubstr("accuracy"));
  EXPECT_EQ(Shell("lamina test runs/job/model.safetensors list.txt").status, 0);
  WriteList({" 0.1 0.9", " 1 0"});
  EXPECT_THAT(Load(LinearJob(ImageInput("list.txt"))).labels.ToVector<float>(),
              ElementsAre(0.1F, 0.9F, 1, 0));
  WriteList({" 3 17", " 4"});
  EXPECT_THAT(ErrorOf([] { Load(LinearJob(ImageInput("list.txt"))); }),
              Mentions("list.txt:2", "1 label"));
}

TEST_F(DataFiles, AListWhoseLabelsAreOtherFilesThanMasksIsRefused) {
  WriteBytes("0.npy", "");
  for (const char* mask : {" masks/0.png", ",0.npy", " masks/0.png 1"}) {
    WriteList({mask});
    EXPECT_THAT(ErrorOf([] { Load(LinearJob(ImageInput("list.txt"))); }),
                Mentions("list.txt:1", "masks"));
  }
}

TEST_F(DataFiles, RowsWithTheirChannelsLastAreTransposed) {
  WriteBothLayouts();
  const fs::path model =
      Train(LinearJob(ArrayInput("nchw.npy", "label_path: 'y.npy'"), 3), {.device = "cpu"}).model;
  const NamedBlobs expected = WeightsOf(model);
  EXPECT_EQ(lamina::Test(model, {"cpu", "nhwc.npy", "y.npy"}).values.at("accuracy"), 1);
  const Outcome predicted = Shell("lamina predict " + model.string() + " nhwc.npy");
  EXPECT_EQ(predicted.out, Shell("lamina predict " + model.string() + " nchw.npy").out);
  EXPECT_THAT(predicted.err, Mentions("[5, 6, 3]", "transposed to [3, 5, 6]"));
  WriteNpy("one.npy", ArrayFile("nhwc.npy").Read(DType::kFloat32).Rows(0, 1).Reshaped({5, 6, 3}));
  const Outcome one = Shell("lamina predict " + model.string() + " one.npy -o own.npy");
  ASSERT_EQ(one.status, 0) << one.err;
  EXPECT_TRUE(Near(ArrayFile("own.npy").Read(DType::kFloat32),
                   Predictor(model, {.device = "cpu"})
                       .Predict(ArrayFile("nchw.npy").Read(DType::kFloat32).Rows(0, 1)),
                   1e-3));
  for (const std::string stream : {"false", "true"}) {
    const Job job = LinearJob(
        ArrayInput("nhwc.npy", "label_path: 'y.npy' shape: [3, 5, 6] stream: " + stream), 3);
    EXPECT_TRUE(Near(WeightsOf(Train(job, {.device = "cpu"}).model), expected, 0));
  }
  const Dataset both =
      Load(LinearJob(ArrayInput("nhwc.npy", "label_path: 'nhwc.npy' shape: [3, 5, 6]")));
  EXPECT_TRUE(
      Near(both.labels.As(DType::kFloat32), ArrayFile("nchw.npy").Read(DType::kFloat32), 0));
  LinearJob(ArrayInput("nhwc.npy", "label_path: 'y.npy'"), 3);
  EXPECT_THAT(TrainByCommand().err, Mentions("5 channels of 6x3", "the shape [3, 5, 6]"));
}

TEST_F(DataFiles, AxesInAnyOtherOrderAreRefusedAndFlatRowsAreNot) {
  WriteBothLayouts();
  const fs::path model =
      Train(LinearJob(ArrayInput("nchw.npy", "label_path: 'y.npy'"), 3), {.device = "cpu"}).model;
  const Blob x = ArrayFile("nchw.npy").Read(DType::kFloat32);
  WriteNpy("other.npy", x.Reshaped({12, 3, 6, 5}));
  const auto shapes = Mentions("[3, 6, 5]", "[3, 5, 6]");
  EXPECT_THAT(ErrorOf([&] { lamina::Test(model, {"cpu", "other.npy", "y.npy"}); }), shapes);
  EXPECT_THAT(Shell("lamina predict " + model.string() + " other.npy").err, shapes);
  Predictor predictor(model, {.device = "cpu"});
  EXPECT_THAT(ErrorOf([&] { predictor.Predict(x.Reshaped({12, 3, 6, 5})); }), shapes);
  for (const Shape& shape : {Shape{12, 90}, Shape{12, 3, 30}, Shape{12, 3, 5, 6, 1}})
    EXPECT_TRUE(Near(predictor.Predict(x.Reshaped(shape)), predictor.Predict(x), 0));
}

TEST_F(DataFiles, AListMayHaveTitlesAndEmptyRowsButNotItsLabelsFirst) {
  WriteList({",cat", ",dog"});
  WriteBytes("list.txt", "Our pets,\n,\nfile,label\n0.png,cat\n,\n1.png,dog\n");
  EXPECT_THAT(Load(LinearJob(ImageInput("list.txt"))).labels.ToVector<int32_t>(),
              ElementsAre(0, 1));
  WriteBytes("list.txt", "label,file\ncat,0.png\ndog,1.png\n");
  EXPECT_THAT(ErrorOf([] { Load(LinearJob(ImageInput("list.txt"))); }),
              Mentions("list.txt:2", "path must come first"));
}

TEST_F(DataFiles, OneHotLabelsTrainAsClassNumbersDo) {
  WriteNpy("x.npy", RandomBlob({4, 4}, 0));
  WriteNpy("y.npy", Blob::From<int32_t>({4}, {1, 0, 2, 1}));
  const auto train = [](int outputs) {
    const Job job = LinearJob(ArrayInput("x.npy", "label_path: 'y.npy'"), outputs);
    return WeightsOf(Train(job, {.device = "cpu"}).model);
  };
  const NamedBlobs expected = train(3);
  for (const DType dtype : {DType::kFloat64, DType::kInt64, DType::kUInt8}) {
    WriteNpy("y.npy", Blob::From<float>({4, 3}, {0, 1, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0}).As(dtype));
    EXPECT_TRUE(Near(train(3), expected, 1e-4));
    EXPECT_THAT(ErrorOf([&] { train(2); }), Mentions("one-hot", "num_output: 3"));
  }
  EXPECT_THAT(ErrorOf([] { ArrayFile(SamplePath("stored.npz:names")); }),
              Mentions("strings", "np.unique", "class_name"));
}

TEST_F(DataFiles, AnArrayInAnArchiveIsNamedAfterAColon) {
  const Blob x = ArrayFile(SamplePath("stored.npz:x")).Read(DType::kFloat32);
  EXPECT_EQ(x.shape(), Shape({6, 4}));
  EXPECT_EQ(x.ToVector<float>()[23], 23);
  EXPECT_TRUE(Near(ArrayFile(SamplePath("packed.npz")).Read(DType::kFloat32), x, 0));
  EXPECT_THAT(ErrorOf([] { ArrayFile(SamplePath("stored.npz")); }),
              Mentions("x, y, names", "stored.npz:x"));
  EXPECT_THAT(ErrorOf([] { ArrayFile(SamplePath("stored.npz:name")); }), HasSubstr("\"names\""));
  std::string damaged = ReadBytes(SamplePath("stored.npz"));
  damaged[damaged.find("\x93NUMPY") + 140] ^= 1;
  WriteBytes("damaged.npz", damaged);
  EXPECT_THAT(ErrorOf([] { ArrayFile("damaged.npz:x").Read(DType::kFloat32); }), HasSubstr("CRC"));
  WriteZip("short.npz", {{"x.npy", NpyHeader({{1 << 30}, DType::kFloat32})}});
  EXPECT_THAT(ErrorOf([] { ArrayFile("short.npz"); }), HasSubstr("its header describes"));

  fs::copy(SamplePath("stored.npz"), "d.npz");
  LinearJob(ArrayInput("d.npz:x", "label_path: 'd.npz:y'"), 3);
  EXPECT_THAT(TrainByCommand().out, HasSubstr("6 rows"));
  EXPECT_THAT(Shell("lamina test runs/job/model.safetensors d.npz:x --labels d.npz:y").out,
              HasSubstr("6 rows"));
  EXPECT_EQ(
      std::ranges::count(Shell("lamina predict runs/job/model.safetensors d.npz:x").out, '\n'), 7);
  EXPECT_THAT(Shell("lamina predict runs/job/model.safetensors d.npz:x -o d.npz").err,
              HasSubstr("would overwrite d.npz"));
  EXPECT_EQ(ReadBytes("d.npz"), ReadBytes(SamplePath("stored.npz")));
}

TEST_F(DataFiles, AModelOfTheFirstReleaseKeepsItsRules) {
  fs::copy(SamplePath("first-rules"), ".", fs::copy_options::recursive);
  const auto predict = [](const std::string& arguments) {
    EXPECT_EQ(Shell("lamina predict --device cpu -o p.npy " + arguments).status, 0);
    return ArrayFile("p.npy").Read(DType::kFloat32);
  };
  const Blob expected = ArrayFile("images.npy").Read(DType::kFloat32);
  EXPECT_TRUE(Near(predict("images.safetensors images"), expected, 1e-6));
  EXPECT_TRUE(Near(predict("arrays.safetensors x.npy"),
                   ArrayFile("arrays.npy").Read(DType::kFloat32), 1e-6));
  EXPECT_FALSE(
      Near(predict("images.safetensors images/a/rgba.png --set layer.data.image_conf.rules=2"),
           expected.Rows(0, 1), 1e-3));

  const auto rules_of = [](const TrainResult& run) {
    return ReadModel(run.model).job.proto().neuralnet().layer(0).image_conf().rules();
  };
  fs::create_directories("runs/images/checkpoint");
  fs::copy("step2.safetensors", "runs/images/checkpoint");
  const TrainResult resumed =
      Train(Job::FromFile("images.conf"), {.device = "cpu", .resume = true});
  EXPECT_TRUE(Near(WeightsOf(resumed.model), WeightsOf("images.safetensors"), 1e-6));
  EXPECT_EQ(rules_of(resumed), 1);
  EXPECT_EQ(rules_of(Train(Job::FromFile("images.conf", {"checkpoint_path=images.safetensors"}))),
            1);
  EXPECT_EQ(rules_of(Train(Job::FromFile("images.conf"))), 2);
}

}  // namespace
}  // namespace lamina::test

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>

#include "data/array_file.h"
#include "lamina/predictor.h"
#include "lamina/trainer.h"
#include "net/lone_layer.h"
#include "ops/augment.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

constexpr int64_t kSide = 16;

class Augmentation : public DeviceTest {
 protected:
  // Channel 0 of each image is its x, channel 1 its y, and channel 2 is 5. A mask numbers the
  // pixels.
  static Dataset Coordinates(int64_t rows) {
    std::vector<float> pixels;
    std::vector<int32_t> masks;
    for (int64_t i = 0; i < rows * 3 * kSide * kSide; ++i) {
      const int64_t channel = i / kSide / kSide % 3;
      pixels.push_back(static_cast<float>(channel == 0   ? i % kSide
                                          : channel == 1 ? i / kSide % kSide
                                                         : 5));
      if (channel == 0) masks.push_back(static_cast<int32_t>(i % (kSide * kSide)));
    }
    return {Blob::From({rows, 3, kSide, kSide}, pixels), Blob::From({rows, kSide, kSide}, masks)};
  }

  ImageGatherTask Task(int64_t rows) const {
    ImageGatherTask task{{rows, false, Random(1)}, 3, kSide, kSide, kSide, kSide, true};
    task.scaling = scaling_.data<double>();
    task.label_planes = 1;
    task.pad_label = -1;
    return task;
  }

  // On the CPU.
  Dataset Warped(const Dataset& data, const ImageGatherTask& task, const WarpRanges& ranges,
                 int64_t epoch = 0) const {
    const int64_t rows = data.features.shape()[0];
    const Dataset batch{Blob(data.features.spec(), device()), Blob(data.labels.spec(), device())};
    const Blob step = StepOn(epoch, rows);
    RunOp(WarpImagesOp{task,
                       ranges,
                       static_cast<const StepRecord*>(step.raw()),
                       {data.features.To(device()), data.labels.To(device())},
                       Blob({rows, sizeof(ImageGatherTask::Draw)}, DType::kUInt8, device()),
                       Blob({rows, sizeof(Warp)}, DType::kUInt8, device()),
                       batch});
    return {batch.features.To(Cpu()), batch.labels.To(Cpu())};
  }

  Blob StepOn(int64_t epoch, int64_t rows) const {
    const StepRecord record{{0, epoch, 0, rows}};
    const Blob step({sizeof record}, DType::kUInt8, device());
    device().Copy(step.raw(), &record, sizeof record);
    return step;
  }

  static float Pixel(const Blob& images, int64_t row, int64_t channel, int64_t y, int64_t x) {
    return images.data<float>()[((row * 3 + channel) * kSide + y) * kSide + x];
  }

  // Row i is all i, and has the class i % 2. Returns the share of each row that is its partner's,
  // by its pixels and by its label.
  std::pair<std::vector<double>, std::vector<double>> MixedShares(double mixup,
                                                                  double cutmix) const {
    constexpr int64_t kRows = 2000;
    std::vector<float> pixels;
    std::vector<int32_t> classes;
    for (int32_t i = 0; i < kRows; ++i) {
      classes.push_back(i % 2);
      pixels.insert(pixels.end(), kSide * kSide, static_cast<float>(i % 2));
    }
    const Blob x = Blob::From({kRows, kSide, kSide}, pixels).To(device());
    const Blob targets({kRows, 2}, DType::kFloat32, device());
    const Blob step = StepOn(0, kRows);
    RunOp(MixRowsOp{{mixup, cutmix, 1, kSide, kSide, false, Random(2)},
                    static_cast<const StepRecord*>(step.raw()),
                    Blob({kRows, sizeof(Mix)}, DType::kUInt8, device()),
                    x,
                    Blob::From({kRows}, classes).To(device()),
                    targets});
    std::pair<std::vector<double>, std::vector<double>> shares;
    for (int64_t i = 0; i < kRows; i += 2) {
      const std::vector<double> row = x.Rows(i, 1).ToVector<double>();
      shares.first.push_back(std::reduce(row.begin(), row.end()) / kSide / kSide);
      shares.second.push_back(targets.Rows(i, 1).ToVector<double>()[1]);
    }
    return shares;
  }

  void SetUp() override {
    DeviceTest::SetUp();
    if (!IsSkipped()) scaling_ = Blob::From<double>({6}, {0, 1, 0, 1, 0, 1}).To(device());
  }

 private:
  Blob scaling_;
};
LAMINA_ON_EACH_DEVICE(Augmentation);

TEST_P(Augmentation, CropsHaveTheAreasAndTheProportionsThatWereAskedFor) {
  const Blob images =
      Warped(Coordinates(300), Task(300), {.min_area = 0.25, .max_aspect = 2}).features;
  std::vector<double> areas, aspects;
  for (int64_t row = 0; row < 300; ++row) {
    const double across = Pixel(images, row, 0, 8, 9) - Pixel(images, row, 0, 8, 8);
    const double down = Pixel(images, row, 1, 9, 8) - Pixel(images, row, 1, 8, 8);
    areas.push_back(across * down);
    aspects.push_back(across / down);
    EXPECT_NEAR(Pixel(images, row, 2, 0, 0), 5, 1e-5);
  }
  EXPECT_NEAR(std::ranges::min(areas), 0.26, 0.011);
  EXPECT_NEAR(std::ranges::max(areas), 0.99, 0.011);
  EXPECT_NEAR(std::reduce(areas.begin(), areas.end()) / 300, 0.625, 0.04);
  EXPECT_NEAR(std::ranges::min(aspects), 0.55, 0.051);
  EXPECT_NEAR(std::ranges::max(aspects), 1.85, 0.151);
}

TEST_P(Augmentation, MasksTurnWithTheirImages) {
  ImageGatherTask task = Task(50);
  task.mirror = true;
  const auto [images, masks] = Warped(Coordinates(50), task, {.radians = 0.5});
  double steepest = 0;
  int64_t corners = 0;
  for (int64_t i = 0; i < masks.size(); ++i) {
    const int32_t source = masks.data<int32_t>()[i];
    const auto at = [&, &all = images](int64_t channel) {
      return Pixel(all, i / kSide / kSide, channel, i / kSide % kSide, i % kSide);
    };
    corners += source < 0 ? 1 : 0;
    ASSERT_NEAR(at(0), source < 0 ? 0 : source % kSide, source < 0 ? 0 : 0.5001);
    ASSERT_NEAR(at(1), source < 0 ? 0 : source / kSide, source < 0 ? 0 : 0.5001);
  }
  for (int64_t row = 0; row < 50; ++row) {
    const double cosine = Pixel(images, row, 0, 8, 9) - Pixel(images, row, 0, 8, 8);
    const double sine = Pixel(images, row, 1, 8, 9) - Pixel(images, row, 1, 8, 8);
    EXPECT_NEAR(std::hypot(cosine, sine), 1, 1e-4);
    steepest = std::max(steepest, std::asin(std::abs(sine)));
  }
  EXPECT_NEAR(steepest, 0.475, 0.0251);
  EXPECT_GT(corners, 300);
}

TEST_P(Augmentation, EachChangeOfColourKeepsWhatItShould) {
  const Dataset data = Coordinates(20);
  const auto grey = [](const Blob& x, int64_t row) {
    return 0.299 * Pixel(x, row, 0, 2, 9) + 0.587 * Pixel(x, row, 1, 2, 9) +
           0.114 * Pixel(x, row, 2, 2, 9);
  };
  const auto mean = [](const Blob& x, int64_t row) {
    const std::vector<double> all = x.Rows(row, 1).ToVector<double>();
    const auto plane = [&](int c) {
      return std::reduce(all.begin() + 256 * c, all.begin() + 256 * (c + 1)) / 256;
    };
    return 0.299 * plane(0) + 0.587 * plane(1) + 0.114 * plane(2);
  };
  const Blob brighter = Warped(data, Task(20), {.brightness = 0.5}).features;
  const Blob harder = Warped(data, Task(20), {.contrast = 0.5}).features;
  const Blob tinted = Warped(data, Task(20), {.saturation = 0.5, .hue = 0.2}).features;
  for (const Blob& changed : {brighter, harder, tinted})
    EXPECT_FALSE(Near(changed, data.features, 1));
  for (int64_t row = 0; row < 20; ++row) {
    const double factor = Pixel(brighter, row, 2, 0, 0) / 5;
    EXPECT_NEAR(factor, 1, 0.5);
    EXPECT_NEAR(Pixel(brighter, row, 0, 2, 9), 9 * factor, 1e-4);
    EXPECT_NEAR(mean(harder, row), mean(data.features, row), 1e-3);
    EXPECT_NEAR(grey(tinted, row), grey(data.features, row), 1e-4);
    EXPECT_NEAR(Pixel(tinted, row, 0, 5, 5), 5, 1e-4);  // That pixel is grey.
  }
}

TEST_P(Augmentation, FlipsMayAlternateAndPaddingMayReflect) {
  ImageGatherTask task = Task(40);
  task.mirror = task.alternate = task.reflect = true;
  task.pad = 3;
  const auto flips = [&](int64_t epoch) {
    const auto [images, masks] = Warped(Coordinates(40), task, {}, epoch);
    EXPECT_GE(std::ranges::min(masks.span<int32_t>()), 0);
    std::vector<bool> flipped;
    for (int64_t row = 0; row < 40; ++row) {
      flipped.push_back(Pixel(images, row, 0, 8, 9) < Pixel(images, row, 0, 8, 8));
      for (int64_t x = 1; x < kSide; ++x)
        EXPECT_EQ(std::abs(Pixel(images, row, 0, 0, x) - Pixel(images, row, 0, 0, x - 1)), 1);
    }
    return flipped;
  };
  std::vector<bool> first = flips(0);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(first, true)), 20, 10);
  first.flip();
  EXPECT_EQ(flips(1), first);
}

TEST_P(Augmentation, MixedLabelsHaveTheSharesOfTheirPixels) {
  for (const auto& [mixup, cutmix] : {std::pair(0.2, 0.0), {2, 0}, {0, 1}, {1, 1}}) {
    const auto [pixels, labels] = MixedShares(mixup, cutmix);
    EXPECT_TRUE(Near(Blob::From({1000}, pixels), Blob::From({1000}, labels), 1e-5));
    double squares = 0;
    for (const double share : labels) squares += std::pow(share - 0.5, 2) / 1000;
    // The variance of the beta distribution.
    if (cutmix == 0) {
      EXPECT_NEAR(squares, 1 / (8 * mixup + 4), 0.008);
    }
    EXPECT_GT(std::set(labels.begin(), labels.end()).size(), 40);
  }
}

Job AugmentedJob(const std::string& augment) {
  Job job = ToyJob({"train_steps=300", "layer.data.store_conf.shape=[1,2,3]"});
  job.proto().mutable_neuralnet()->mutable_layer(0)->mutable_augment_conf()->MergeFrom(
      ParseLayer("type: kArrayInput augment_conf { " + augment + " }").augment_conf());
  return job;
}

TEST_P(Augmentation, AJobWithMixupLearnsItsClasses) {
  const TrainResult mixed = TrainHere(AugmentedJob("mixup: 1"));
  EXPECT_GT(mixed.scores.at(Phase::kTest).values.at("accuracy"), 0.8);
  // Mixed targets have an entropy of their own.
  EXPECT_GT(mixed.scores.at(Phase::kTrain).values.at("loss"), 0.3);
  EXPECT_LT(Trainer(AugmentedJob("mixup: 1 mix_chance: 0"), {GetParam()})
                .Run()
                .scores.at(Phase::kTrain)
                .values.at("loss"),
            0.1);
}

TEST_P(Augmentation, SettingsThatCannotWorkAreRefused) {
  const auto error = [&](const std::string& augment) {
    return ErrorOf([&] { TrainHere(AugmentedJob(augment)); });
  };
  EXPECT_THAT(error("hue: 0.1"), Mentions("data", "need 3 channels"));
  EXPECT_THAT(error("alternate: true"), HasSubstr("needs mirror"));
  Job job = AugmentedJob("mixup: 1");
  WriteNpy("train_y.npy", Blob::From({50}, std::vector<int32_t>(50, 3)));
  EXPECT_THAT(ErrorOf([&] { TrainHere(job); }), Mentions("train_y.npy", "3"));
}

TEST_P(Augmentation, TestViewsGiveTheMeanOfTheViewsScores) {
  Job job = AugmentedJob("");
  const fs::path model = TrainHere(job).model;
  const Blob x = RandomBlob({4, 6}, 1);
  std::vector<float> mirrored = x.ToVector<float>();
  for (size_t i = 0; i < mirrored.size(); i += 3) std::swap(mirrored[i], mirrored[i + 2]);
  Predictor plain(model, {GetParam()});
  const std::vector<double> a = plain.Predict(x).ToVector<double>();
  const std::vector<double> b = plain.Predict(Blob::From({4, 6}, mirrored)).ToVector<double>();
  const std::vector<double> both =
      Predictor(model, {GetParam(), "", {"test_views.mirror=true"}}).Predict(x).ToVector<double>();
  // The mean of logits is the geometric mean of probabilities.
  for (size_t i = 0; i < 12; i += 3)
    EXPECT_NEAR(std::log(both[i] / both[i + 1]), std::log(a[i] * b[i] / a[i + 1] / b[i + 1]) / 2,
                1e-3);
}

}  // namespace
}  // namespace lamina::test

// The settings of convolutional nets that the CIFAR-10 job relies on.
#include <fmt/format.h>

#include <numeric>

#include "lamina/trainer.h"
#include "support/fixtures.h"

namespace lamina::test {
namespace {

class Convnet : public DeviceTest {
 protected:
  static constexpr int64_t kRows = 64;

  // Each image is one 2 x 2 patch, or a larger one, whose pixels are correlated.
  static Dataset Images(int64_t side) {
    std::vector<float> pixels = RandomBlob({kRows, 2, side, side}, 1).ToVector<float>();
    for (size_t i = 1; i < pixels.size(); ++i) pixels[i] += 0.7F * pixels[i - 1];
    return {Blob::From({kRows, 2, side, side}, pixels), RandomBlob({kRows, 1}, 2)};
  }

  static Job JobOf(const std::string& layers, const std::string& input = "") {
    return Job::FromText(fmt::format(R"(train_steps: 4  precision: kFP32
      updater {{ type: kSGD  learning_rate {{ base_lr: 0.01 }} }}
      neuralnet {{
        layer {{ name: "data"  type: kArrayInput  include: kTrain  store_conf {{ batchsize: 64 }} {} }}
        {}
        layer {{ name: "fc"  type: kInnerProduct  innerproduct_conf {{ num_output: 1 }} }}
        layer {{ name: "loss"  type: kMSELoss }} }})",
                                     input, layers));
  }

  static std::string Conv(int filters, int kernel, const char* init, const char* name = "conv") {
    return fmt::format(R"(layer {{ name: "{}"  type: kConvolution  param {{ init {{ type: {} }} }}
                                  convolution_conf {{ num_filters: {}  kernel: {} }} }})",
                       name, init, filters, kernel);
  }

  Trainer TrainerOf(const Job& job, const Dataset& data) const {
    return Trainer(
        job, {.device = GetParam(), .data = {{Phase::kTrain, {{"data", data}}}}, .quiet = true});
  }
};
LAMINA_ON_EACH_DEVICE(Convnet);

TEST_P(Convnet, IdentityFiltersCopyTheirChannelsAndTheRestAreRandom) {
  const auto weights = TrainerOf(JobOf(Conv(3, 3, "kIdentityInit")), Images(4))
                           .param("conv.weight")
                           .ToVector<float>();
  for (int i = 0; i < 2 * 18; ++i) EXPECT_EQ(weights[i], i == 4 || i == 18 + 9 + 4 ? 1 : 0) << i;
  for (int i = 2 * 18; i < 3 * 18; ++i) EXPECT_NE(weights[i], 0) << i;
}

TEST_P(Convnet, WhiteningFiltersGiveUncorrelatedOutputsOfUnitSizeAndTheirNegatives) {
  const Dataset data = Images(2);
  const auto pixels = data.features.ToVector<double>();
  const auto weights =
      TrainerOf(JobOf(Conv(16, 2, "kWhiteningInit")), data).param("conv.weight").ToVector<double>();
  const auto output = [&](int64_t row, int64_t filter) {
    return std::inner_product(&pixels[8 * row], &pixels[8 * row] + 8, &weights[8 * filter], 0.0);
  };
  for (int a = 0; a < 8; ++a) {
    for (int b = 0; b < 16; ++b) {
      double moment = 0;
      for (int64_t row = 0; row < kRows; ++row) moment += output(row, a) * output(row, b) / kRows;
      // The epsilon under the root takes a little from the smallest eigenvalues.
      EXPECT_NEAR(moment, b == a ? 1 : b == a + 8 ? -1 : 0, 0.01) << a << ' ' << b;
    }
  }
}

TEST_P(Convnet, WhiteningIsRefusedWhereItHasNoMeaning) {
  const auto error = [&](const std::string& layers) {
    return ErrorOf([&] { TrainerOf(JobOf(layers), Images(4)); });
  };
  EXPECT_THAT(error(Conv(17, 2, "kWhiteningInit")), Mentions("conv", "twice as many"));
  EXPECT_THAT(error(Conv(4, 1, "kIdentityInit", "first") + Conv(4, 2, "kWhiteningInit")),
              Mentions("conv", "input layer"));
}

TEST_P(Convnet, RecomputingABatchNormChangesNoWeightOrStatistic) {
  const auto trained = [&](const char* recompute) {
    Trainer trainer =
        TrainerOf(JobOf(Conv(8, 3, "kIdentityInit") +
                        fmt::format(R"(layer {{ name: "norm"  type: kBatchNorm  recompute: {0} }}
                                 layer {{ name: "relu"  type: kReLU  recompute: {0} }})",
                                    recompute) +
                        Conv(8, 3, "kIdentityInit", "last")),
                  Images(8));
    trainer.Run();
    return trainer.params();
  };
  EXPECT_TRUE(Near(trained("true"), trained("false"), 1e-6));
}

TEST_P(Convnet, CutmixTreatsFlatMasksAsItDoesSquareOnes) {
  const Job job = Job::FromText(R"(train_steps: 4  updater { type: kSGD }
    neuralnet {
      layer { name: "data"  type: kArrayInput  include: kTrain  store_conf { batchsize: 64 }  augment_conf { cutmix: 1 } }
      layer { name: "conv"  type: kConvolution  convolution_conf { num_filters: 1  kernel: 1 } }
      layer { name: "loss"  type: kMSELoss } })");
  const auto trained = [&](const Shape& masks) {
    Trainer trainer =
        TrainerOf(job, {Images(4).features, RandomBlob({kRows, 16}, 3).Reshaped(masks)});
    trainer.Run();
    return trainer.params();
  };
  EXPECT_TRUE(Near(trained({kRows, 16}), trained({kRows, 1, 4, 4}), 1e-6));
}

}  // namespace
}  // namespace lamina::test

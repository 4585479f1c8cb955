#include <fmt/format.h>
#include "lamina/predictor.h"
#include "net/lone_layer.h"
#include "ops/loss_scale.h"
#include "support/fixtures.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

using Gpu = GpuTest;

constexpr const char* kTanhWithDropout = R"(
  layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 33 } }
  layer { name: "act" type: kSTanh }
  layer { name: "drop" type: kDropout }
  layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })";

TEST_F(Gpu, DrawsTheSameBatchesAndMasksAsTheCpu) {
  const Job job = ToyJob({"train_steps=60", "disp_freq=0", "updater.delta=1e-4"}, kTanhWithDropout);
  const NamedBlobs on_cpu = WeightsOf(Train(job, {.device = "cpu"}).model);
  EXPECT_TRUE(Near(WeightsOf(Train(job, {.device = "gpu"}).model), on_cpu, 1e-5));
}

TEST_F(Gpu, TrainsInBf16CloseToFp32) {
  const std::string layers = std::string(kTanhWithDropout) + R"(
    layer { name: "back" type: kInnerProduct srclayers: "act" innerproduct_conf { num_output: 6 bias_term: false } }
    layer { name: "relu" type: kReLU }
    layer { name: "sum" type: kAdd srclayers: ["relu", "back"] }
    layer { name: "error" type: kMSELoss srclayers: ["sum", "data:0"] })";
  const auto train = [&](const std::string& precision, int steps) {
    return Train(ToyJob({"updater.type=kSGD", "updater.learning_rate.base_lr=0.1",
                         "precision=" + precision, "train_steps=" + std::to_string(steps)},
                        layers),
                 {.device = "gpu"});
  };
  const NamedBlobs start = WeightsOf(train("kFP32", 0).model);
  const NamedBlobs exact = WeightsOf(train("kFP32", 40).model);
  const TrainResult result = train("kBF16", 40);
  const NamedBlobs mixed = WeightsOf(result.model);
  if (!gpu().Computes(DType::kBFloat16)) {  // The job then runs in fp32.
    EXPECT_TRUE(Near(mixed, exact, 0));
    return;
  }
  EXPECT_EQ(mixed.at("fc1.weight").dtype(), DType::kFloat32);
  EXPECT_FALSE(Near(mixed, start, 0.2));
  EXPECT_FALSE(Near(mixed, exact, 1e-5));
  EXPECT_TRUE(Near(mixed, exact, 0.01));  // A few of bf16's roundings, of weights below 1.
  EXPECT_EQ(lamina::Test(result.model, {"gpu"}).values, result.scores.at(Phase::kTest).values);
  const Blob x = RandomBlob({5, 6}, 0);
  const Blob p = Predictor(result.model, {"gpu"}).Predict(x);
  EXPECT_TRUE(Near(p, Predictor(result.model, {"cpu"}).Predict(x), 0.01));
  EXPECT_NEAR(p.data<float>()[0] + p.data<float>()[1] + p.data<float>()[2], 1, 1e-6);
}

float LossScaleAt(int step) {
  const Blob bytes = WeightsOf("runs/toy/checkpoint/step" + std::to_string(step) + ".safetensors")
                         .at("lamina/loss_scale");
  return static_cast<const LossScale*>(bytes.raw())->scale;
}

TEST_F(Gpu, ScalesAnFp16LossSoThatSmallGradientsSurvive) {
  const auto train = [](const std::string& precision) {
    return WeightsOf(Train(ToyJob({"updater.type=kSGD", "updater.learning_rate.base_lr=1e6",
                                   "layer.loss.softmaxloss_conf.scale=1e-7",
                                   "updater.clip_norm=1e-7", "precision=" + precision},
                                  kTanhWithDropout),
                           {.device = "gpu"})
                         .model);
  };
  const NamedBlobs exact = train("kFP32");
  const NamedBlobs mixed = train("kFP16");
  EXPECT_FALSE(Near(mixed, exact, 1e-6));
  EXPECT_TRUE(Near(mixed, exact, 2e-3));
  EXPECT_EQ(LossScaleAt(20), 65536);
}

TEST_F(Gpu, SkipsAnFp16StepThatOverflowsAndLaterRaisesTheScale) {
  const auto train = [](int steps) {
    return Train(
        ToyJob({"precision=kFP16", "layer.loss.softmaxloss_conf.scale=1000", "updater.clip_low=-1",
                "updater.clip_high=1", "disp_freq=0", "train_steps=" + std::to_string(steps)}),
        {.device = "gpu"});
  };
  const NamedBlobs start = WeightsOf(train(0).model);
  EXPECT_TRUE(Near(WeightsOf(train(3).model), start, 0));
  EXPECT_EQ(LossScaleAt(3), 8192);
  EXPECT_GT(train(1500).scores.at(Phase::kTest).values.at("accuracy"), 0.7);
  const float settled = LossScaleAt(1500);
  train(4500);
  EXPECT_GT(LossScaleAt(4500), settled);
}

TEST_F(Gpu, RunsEachCudnnTypeInCudnn) {
  int cases = 0;  // Each needs a name of its own, since the log gives no warning twice.
  for (const auto& [text, variant] : std::map<std::string, std::string>{
           {"type: kConvolution convolution_conf { num_filters: 16 }", "CudnnConvLayer"},
           {"type: kCudnnPool", "CudnnPoolLayer"},
           {"type: kCudnnPool pooling_conf { pool: AVG pad: 1 }", "CudnnPoolLayer"},
           {"type: kCudnnLRN", "CudnnLRNLayer"},
           {"type: kCudnnActivation", "CudnnActivationLayer"},
           {"type: kCudnnBM", "CudnnBMLayer"}}) {
    testing::internal::CaptureStderr();
    const LoneLayer layer(ParseLayer(fmt::format("name: 'case{}' {}", ++cases, text)),
                          {{{8, 32, 12, 12}}}, {.device = &gpu()});
    EXPECT_THAT(testing::internal::GetCapturedStderr(), Not(HasSubstr("own kernels"))) << text;
    EXPECT_EQ(layer.class_name(), variant);
  }
}

TEST_F(Gpu, IsChosenByItselfAndByTheJob) {
  EXPECT_EQ(Train(ToyJob()).device, "gpu:0");
  EXPECT_EQ(Train(ToyJob({"gpu=0"})).device, "gpu:0");
  EXPECT_EQ(Train(ToyJob({"gpu=0"}), {.device = "cpu"}).device, "cpu");
  EXPECT_THAT(ErrorOf([] { Train(ToyJob({"gpu=99"})); }), Mentions("gpu:99", "this machine has"));
}

TEST_F(Gpu, RunsAnExplicitCudnnTypeInCudnn) {
  const PlannedJob planned(ToyJob({"layer.relu.type=kCudnnSoftmax"}), {"gpu"});
  EXPECT_EQ(planned.train_net().plan().nodes[2].variant, "CudnnSoftmaxLayer");
}

TEST_F(Gpu, ReadsDataFromTheHostWhenItDoesNotFit) {
  const NamedBlobs resident = WeightsOf(Train(ToyJob(), {.device = "gpu"}).model);
  const Blob ballast({gpu().AvailableBytes() - (200 << 20)}, DType::kUInt8, gpu());
  ASSERT_FALSE(PlannedJob(ToyJob(), {"gpu"}).data_is_resident());
  EXPECT_TRUE(Near(WeightsOf(Train(ToyJob(), {.device = "gpu"}).model), resident, 0));
}

}  // namespace
}  // namespace lamina::test

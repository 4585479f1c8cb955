#include "support/fixtures.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

using Gpu = GpuTest;

constexpr const char* kWithDropout = R"(
  layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 33 } }
  layer { name: "act" type: kSTanh }
  layer { name: "drop" type: kDropout }
  layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 3 } }
  layer { name: "loss" type: kSoftmaxLoss })";

TEST_F(Gpu, DrawsTheSameBatchesAndMasksAsTheCpu) {
  const Job job = ToyJob({"train_steps=60", "disp_freq=0", "updater.delta=1e-4"}, kWithDropout);
  const NamedBlobs on_cpu = WeightsOf(Train(job, {.device = "cpu"}).model);
  EXPECT_TRUE(Near(WeightsOf(Train(job, {.device = "gpu"}).model), on_cpu, 1e-5));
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

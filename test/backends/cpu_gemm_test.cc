// The CPU's own products and convolutions against the plain ones in fp64, on each instruction set.
#include "backends/cpu/gemm.h"

#include <fmt/core.h>
#include <hwy/targets.h>

#include "backends/cpu/kernels.h"
#include "data/array_file.h"
#include "lamina/random.h"
#include "support/fixtures.h"
#include "train/planned_job.h"

namespace lamina::test {
namespace {

class Tiles : public FolderTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    const int64_t target = GetParam() == "avx512" ? HWY_AVX3 : HWY_AVX2;
    if ((hwy::SupportedTargets() & target) == 0) GTEST_SKIP() << "this processor lacks it";
    hwy::DisableTargets(target - 1);
  }
  void TearDown() override {
    hwy::DisableTargets(0);
    SetThreads(0);
  }

  // In [least, most].
  int64_t Draw(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(Random(7).Bits(draws_++) % (most - least + 1));
  }
  bool Toss() { return Draw(0, 1) == 1; }

  static std::string FusionsIn(const Job& job) {
    const PlannedJob planned(job, {"cpu"});
    std::string names;
    for (const Node& node : planned.train_net().plan().nodes)
      names += node.fusion == "fuse_convolution" ? node.name + ' ' : "";
    return names;
  }

 private:
  uint64_t draws_ = 0;
};
INSTANTIATE_TEST_SUITE_P(, Tiles, testing::Values("avx512", "avx2"),
                         [](const auto& each) { return each.param; });

TEST_P(Tiles, ProductsMatchOpenBlasOnAnyNumberOfThreads) {
  for (int trial = 0; trial < 120; ++trial) {
    const auto size = [&](int which) { return Draw(1, trial % 6 == which ? 1400 : 70); };
    GemmShape p{size(0) + 2, size(trial % 2 == 0 ? 2 : 1), size(2), Toss(), Toss()};
    if (trial % 6 == 2) p.n = p.n / 3 + 1;
    if (Toss()) p.lda = p.a_ld() + Draw(1, 9);
    if (Toss()) p.ldc = p.n + Draw(1, 9);
    const GemmOptions options{.accumulate = Toss(), .microkernel = true};
    SCOPED_TRACE(fmt::format("trial {}: {} x {} x {}", trial, p.m, p.n, p.k));
    ASSERT_TRUE(cpu::SuitsMicrokernel(p, DType::kFloat32));
    const Blob a = RandomBlob({p.transpose_a ? p.k : p.m, p.a_ld()}, 1);
    const Blob b = RandomBlob({p.k * p.n}, 2);
    const Blob before = RandomBlob({p.m, p.c_ld()}, 3);
    const Blob expected = before.As(DType::kFloat64);
    cpu::Gemm(p, a.As(DType::kFloat64), b.As(DType::kFloat64), expected, options, -0.5);

    std::vector<Blob> results;
    for (const int threads : {1, 2, 5}) {
      SetThreads(threads);
      results.emplace_back(before.spec()).CopyFrom(before);
      cpu::Gemm(p, a, b, results.back(), options, -0.5);
      ASSERT_TRUE(Near(results.back(), results[0], 0)) << threads;
    }
    ASSERT_TRUE(Near(results[0], expected, 1e-6 * static_cast<double>(p.k + 4)));
  }
}

TEST_P(Tiles, TheEpilogueComesOnceAndKeepsNaN) {
  const GemmShape p{7, 21, 900, false, true};
  const Blob a = RandomBlob({p.m, p.k}, 1);
  const Blob b = RandomBlob({p.n, p.k}, 2);
  const Blob bias = RandomBlob({p.n}, 3);
  a.data<float>()[2 * p.k] = NAN;
  const Blob expected({p.m, p.n});
  cpu::Gemm(p, a, b, expected, {});
  cpu::AddBiasAndActivate({Activation::Kind::kRelu}, bias, expected);
  const Blob y({p.m, p.n});
  std::ranges::fill(y.span<float>(), NAN);
  cpu::MicrokernelGemm(p, a.data<float>(), b.data<float>(), y.data<float>(),
                       {.bias = bias.data<float>(), .rectifies = true});
  EXPECT_TRUE(Near(y, expected, 5e-4));
}

TEST_P(Tiles, FusedConvolutionsTrainAsPlainOnesDo) {
  const auto convolution = [&](const char* name, int64_t filters) {
    return fmt::format(
        R"(layer {{ name: "{}" type: kConvolution convolution_conf {{ num_filters: {} kernel_y: {} kernel_x: {}
           stride_y: {} stride_x: {} pad_y: {} pad_x: {} bias_term: {} }} }})",
        name, filters, Draw(1, 3), Draw(1, 4), Draw(1, 5) / 5 + 1, Draw(1, 5) / 5 + 1, Draw(1, 2),
        Draw(0, 2), Draw(0, 3) > 0);
  };
  // Among many more trials, some maximum would be a tie in fp32 and not in fp64.
  for (int trial = 0; trial < 52; ++trial) {
    const std::string relu = R"(layer { name: "relu" type: kReLU })";
    const std::string pool = fmt::format(
        R"(layer {{ name: "pool" type: kPooling pooling_conf {{ pool: {} kernel: {} stride: {} pad: {} ceil_mode: {} }} }})",
        Draw(0, 3) == 0 ? "AVG" : "MAX", Draw(2, 3), Draw(0, 3) == 0 ? 1 : 2, Draw(0, 3) / 3,
        Toss());
    const std::vector<std::string> tails{"", relu, pool, relu + pool, pool + relu};
    // A row of a window that is shorter than a vector has a kernel of its own.
    const std::string layers =
        convolution("first", Draw(1, trial < 40 ? 40 : 2)) + convolution("conv", Draw(1, 70)) +
        tails[trial % 5] +
        R"(layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
                                  layer { name: "loss" type: kSoftmaxLoss })";
    Job job = ToyJob({"updater.type=kSGD", "updater.learning_rate.base_lr=0.003", "train_steps=2",
                      "disp_freq=0"},
                     layers);
    const Shape image{Draw(1, 3), Draw(7, 9), Draw(15, 17)};
    WriteToyData("train", 11, 1);
    WriteNpy("train_x.npy", RandomBlob(image.Batched(11), 1));
    WriteNpy("test_x.npy", RandomBlob(image.Batched(21), 2));
    SetThreads(trial % 3 + 1);
    SCOPED_TRACE(layers);
    ASSERT_THAT(FusionsIn(job), HasSubstr("conv"));
    const TrainResult fused = Train(job, {.device = "cpu"});
    const NamedBlobs weights = WeightsOf(fused.model);
    job.Set("precision=kFP64");
    const TrainResult plain = Train(job, {.device = "cpu"});
    ASSERT_TRUE(Near(weights, WeightsOf(plain.model), 2e-7));
    ASSERT_NEAR(fused.scores.at(Phase::kTest).values.at("loss"),
                plain.scores.at(Phase::kTest).values.at("loss"), 1e-5);
  }
}

TEST_P(Tiles, ServeTheirFamilyAndCanBeSwitchedOff) {
  Job job = ToyJob({}, R"(
    layer { name: "conv" type: kConvolution convolution_conf { num_filters: 4 } }
    layer { name: "relu" type: kReLU }
    layer { name: "pool" type: kPooling pooling_conf { kernel: 2 } }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })");
  WriteNpy("train_x.npy", RandomBlob({50, 2, 8, 8}, 1));
  WriteNpy("test_x.npy", RandomBlob({21, 2, 8, 8}, 2));
  const auto with = [&](const std::string& assignment) {
    Job changed = job;
    changed.Set(assignment);
    return changed;
  };
  EXPECT_EQ(FusionsIn(job), "conv+relu+pool ");
  EXPECT_EQ(FusionsIn(with("layer.pool.pooling_conf.pool=AVG")), "conv+relu ");
  for (const std::string outside :
       {"disable_pass=fuse_convolution", "layer.conv.convolution_conf.groups=2",
        "layer.conv.convolution_conf.dilation=2", "layer.conv.convolution_conf.num_filters=9000",
        "layer.conv.type=kCudnnConv"})
    EXPECT_EQ(FusionsIn(with(outside)), "") << outside;

  WriteBytes("job.conf", ToyJobText());
  EXPECT_THAT(Shell("lamina check job.conf --device cpu").out, HasSubstr("in tiles"));
  EXPECT_THAT(Shell("lamina check job.conf --device cpu --set disable_pass=tiles").out,
              testing::AllOf(HasSubstr("fc1"), Not(HasSubstr("in tiles"))));
}

}  // namespace
}  // namespace lamina::test

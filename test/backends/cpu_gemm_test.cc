// The CPU's own GEMMs and convolutions against the plain ones in fp64, on each instruction set.
#include <fmt/format.h>
#include <hwy/targets.h>

#include "data/array_file.h"
#include "lamina/random.h"
#include "layers/neuron/pooling.h"
#include "ops/gemm.h"
#include "support/fixtures.h"
#include "train/worker.h"

namespace lamina::test {
namespace {

// Numbers that are closer than this in fp64 are the same sum twice, as over a convolution's
// padding.
constexpr double kSameSum = 1e-13;

// Whether fp32 might put two different sums of about 1, which are this far apart, in the other
// order.
bool IsNearTie(double gap) { return std::abs(gap) > kSameSum && std::abs(gap) < 3e-7; }

// Between the two largest pixels of a window, in any channel.
bool WindowHasNearTie(const Window& w, const double* x, int64_t image, int64_t row,
                      int64_t column) {
  for (int64_t channel = 0; channel < w.channels; ++channel) {
    double largest = -HUGE_VAL;
    double second = -HUGE_VAL;
    for (int64_t down = w.y.Begin(row); down < w.y.End(row); ++down) {
      for (int64_t across = w.x.Begin(column); across < w.x.End(column); ++across) {
        const double value = x[w.In(image, down, across) + channel];
        if (std::abs(value - largest) > kSameSum)
          second = std::max(second, std::min(value, largest));
        largest = std::max(largest, value);
      }
    }
    if (IsNearTie(largest - second)) return true;
  }
  return false;
}

// A ReLU is a maximum too, of its source and 0.
bool MaximumHasNearTie(const Node& node, const Blob& x) {
  if (node.spec->type == "kReLU") return std::ranges::any_of(x.span<double>(), IsNearTie);
  const PoolingTask& task = dynamic_cast<const PoolingLayer&>(*node.layer).task();
  const Window& w = task.window;
  for (int64_t image = 0; image < x.shape()[0] && !task.average; ++image) {
    for (int64_t pixel = 0; pixel < w.out_pixels(); ++pixel) {
      if (WindowHasNearTie(w, x.data<double>(), image, pixel / w.x.out, pixel % w.x.out))
        return true;
    }
  }
  return false;
}

// Trains the plain net in fp64, and looks at what its maxima are given. At a near-tie fp32 may
// rightly send the gradient to another pixel.
bool TrainingMeetsNearTie(Job job) {
  job.Set("precision=kFP64");
  job.Set("disable_pass=reuse_memory");
  PlannedJob planned(job, {"cpu"});
  planned.ReadData();
  planned.Allocate();
  planned.params().Initialize();
  Worker worker(planned);
  const NeuralNet& net = planned.train_net();
  for (int64_t step = 0; step < planned.total_steps(); ++step) {
    worker.Train(step, step + 1);
    for (size_t i = 0; i < net.plan().calls.size(); ++i) {
      const Call& call = net.plan().calls[i];
      const std::string& type = call.node->spec->type;
      if (call.kind != Call::Kind::kFeature || (type != "kReLU" && type != "kPooling")) continue;
      const Blob real_rows = net.bindings()[i].sources[0]->Rows(0, worker.Describe(step).rows);
      if (MaximumHasNearTie(*call.node, real_rows)) return true;
    }
  }
  return false;
}

constexpr GemmMath kMicrokernel{.microkernel = true};

class Microkernels : public FolderTest, public testing::WithParamInterface<std::string> {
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
INSTANTIATE_TEST_SUITE_P(, Microkernels, testing::Values("avx512", "avx2"),
                         [](const auto& each) { return each.param; });

TEST_P(Microkernels, GemmsMatchOpenBlasOnAnyNumberOfThreads) {
  for (int trial = 0; trial < 120; ++trial) {
    const auto size = [&](int which) { return Draw(1, trial % 6 == which ? 1400 : 70); };
    GemmShape p{size(0) + 2, size(trial % 2 == 0 ? 2 : 1), size(2), Toss(), Toss()};
    if (trial % 6 == 2) p.n = p.n / 3 + 1;
    if (Toss()) p.lda = p.a_ld() + Draw(1, 9);
    if (Toss()) p.ldc = p.n + Draw(1, 9);
    const double beta = Toss() ? 1 : 0;
    SCOPED_TRACE(fmt::format("trial {}: {} x {} x {}", trial, p.m, p.n, p.k));
    ASSERT_EQ(GemmKernelName(p, kMicrokernel, DType::kFloat32, Cpu()), "microkernel");
    ASSERT_EQ(GemmKernelName(p, kMicrokernel, DType::kFloat64, Cpu()), "OpenBLAS");
    const Blob a = RandomBlob({p.transpose_a ? p.k : p.m, p.a_ld()}, 1);
    const Blob b = RandomBlob({p.k * p.n}, 2);
    const Blob before = RandomBlob({p.m, p.c_ld()}, 3);
    const Blob expected = before.As(DType::kFloat64);
    RunOp(GemmOp{p, a.As(DType::kFloat64), b.As(DType::kFloat64), expected, {}, beta, -0.5});

    std::vector<Blob> results;
    for (const int threads : {1, 2, 5}) {
      SetThreads(threads);
      results.emplace_back(before.spec()).CopyFrom(before);
      RunOp(GemmOp{p, a, b, results.back(), kMicrokernel, beta, -0.5});
      ASSERT_TRUE(Near(results.back(), results[0], 0)) << threads;
    }
    ASSERT_TRUE(Near(results[0], expected, 1e-6 * static_cast<double>(p.k + 4)));
  }
}

TEST_P(Microkernels, TheEpilogueComesOnceAndKeepsNaN) {
  const GemmShape p{7, 21, 900, false, true};
  const Blob a = RandomBlob({p.m, p.k}, 1);
  const Blob b = RandomBlob({p.n, p.k}, 2);
  const Blob bias = RandomBlob({p.n}, 3);
  a.data<float>()[2 * p.k] = NAN;
  const Blob expected({p.m, p.n});
  const Activation relu{Activation::Kind::kRelu};
  RunOp(GemmOp{p, a, b, expected, {.microkernel = false}});
  RunOp(BiasActivationOp{relu, bias, expected});
  const Blob y({p.m, p.n});
  std::ranges::fill(y.span<float>(), NAN);
  ASSERT_EQ(GemmKernelName(p, kMicrokernel, DType::kFloat32, Cpu()), "microkernel");
  RunOp(GemmOp{
      .shape = p, .a = a, .b = b, .c = y, .math = kMicrokernel, .bias = bias, .activation = relu});
  EXPECT_TRUE(Near(y, expected, 5e-4));
}

TEST_P(Microkernels, FusedConvolutionsTrainAsPlainOnesDo) {
  // A function's arguments are evaluated in no fixed order, so each draw has its own statement.
  const auto convolution = [&](const char* name, int64_t most_filters) {
    std::string settings = fmt::format("num_filters: {}", Draw(1, most_filters));
    settings += fmt::format(" kernel_y: {}", Draw(1, 3));
    settings += fmt::format(" kernel_x: {}", Draw(1, 4));
    settings += fmt::format(" stride_y: {}", Draw(1, 5) / 5 + 1);
    settings += fmt::format(" stride_x: {}", Draw(1, 5) / 5 + 1);
    settings += fmt::format(" pad_y: {}", Draw(1, 2));
    settings += fmt::format(" pad_x: {}", Draw(0, 2));
    settings += fmt::format(" bias_term: {}", Draw(0, 3) > 0);
    return fmt::format(R"(layer {{ name: "{}" type: kConvolution convolution_conf {{ {} }} }})",
                       name, settings);
  };
  const auto pooling = [&] {
    std::string settings = Draw(0, 3) == 0 ? "pool: AVG" : "pool: MAX";
    settings += fmt::format(" kernel: {}", Draw(2, 3));
    settings += fmt::format(" stride: {}", Draw(0, 3) == 0 ? 1 : 2);
    settings += fmt::format(" pad: {}", Draw(0, 3) / 3);
    settings += fmt::format(" ceil_mode: {}", Toss());
    return fmt::format(R"(layer {{ name: "pool" type: kPooling pooling_conf {{ {} }} }})",
                       settings);
  };
  int near_ties = 0;
  for (int trial = 0; trial < 80; ++trial) {
    const std::string relu = R"(layer { name: "relu" type: kReLU })";
    const std::string pool = pooling();
    const std::vector<std::string> tails{"", relu, pool, relu + pool, pool + relu};
    // A row of a window that is shorter than a vector has a kernel of its own.
    std::string layers = convolution("first", trial < 40 ? 40 : 2);
    layers += convolution("conv", 70) + tails[trial % 5] + R"(
        layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
        layer { name: "loss" type: kSoftmaxLoss })";
    Job job = ToyJob({"updater.type=kSGD", "updater.learning_rate.base_lr=0.003", "train_steps=2",
                      "disp_freq=0"},
                     layers);
    const Shape image{Draw(1, 3), Draw(7, 9), Draw(15, 17)};
    WriteToyData("train", 11, 1);
    WriteNpy("test_x.npy", RandomBlob(image.Batched(21), 2));
    SetThreads(trial % 3 + 1);
    SCOPED_TRACE(fmt::format("trial {}: {}", trial, layers));
    // Images that meet a near-tie are passed over, so every net is tested.
    for (uint64_t seed = 3;; ++seed) {
      WriteNpy("train_x.npy", RandomBlob(image.Batched(11), seed));
      if (!TrainingMeetsNearTie(job)) break;
      ASSERT_LE(++near_ties, 12) << "near-ties must be rare";
    }
    ASSERT_THAT(FusionsIn(job), HasSubstr("conv"));
    const TrainResult fused = Train(job, {.device = "cpu"});
    const NamedBlobs weights = WeightsOf(fused.model);
    job.Set("precision=kFP64");
    const TrainResult plain = Train(job, {.device = "cpu"});
    ASSERT_TRUE(Near(weights, WeightsOf(plain.model), 2e-7));
    ASSERT_NEAR(fused.scores.at(Phase::kTest).values.at("loss"),
                plain.scores.at(Phase::kTest).values.at("loss"), 1e-5);
  }
  RecordProperty("near_ties", near_ties);
}

TEST_P(Microkernels, ServeTheirFamilyAndCanBeSwitchedOff) {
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
  EXPECT_THAT(Shell("lamina check job.conf --device cpu").out, HasSubstr("GEMM: microkernel"));
  EXPECT_THAT(Shell("lamina check job.conf --device cpu --set disable_pass=tiles").out,
              testing::AllOf(HasSubstr("fc1"), Not(HasSubstr("GEMM: microkernel"))));
}

}  // namespace
}  // namespace lamina::test

// Runs steps of jobs on each card that can be emulated, and checks what their launches ask for.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <set>

#include "backends/cuda/describe_gpu.h"
#include "backends/cuda/launch.h"
#include "job/ensemble.h"
#include "launch_limits/mock_cuda.h"
#include "runtime/module.h"
#include "train/synthetic.h"
#include "train/worker.h"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

// NVIDIA's figures, stated apart from the table that Lamina goes by.
struct Card {
  const char* name;  // Empty for the mock's own H200.
  int shared_bytes, multiprocessors, cluster, gigabytes;
  bool fuses;
};
constexpr std::array<Card, 6> kCards{{{"", 232448, 132, 8, 140, true},
                                      {"t4", 65536, 40, 1, 15, false},
                                      {"a100", 166912, 108, 1, 40, true},
                                      {"rtx3060", 101376, 28, 1, 12, true},
                                      {"rtx4090", 101376, 128, 1, 24, true},
                                      {"rtx5070", 101376, 48, 8, 12, true}}};

class LaunchLimits : public testing::TestWithParam<int> {
 protected:
  static void SetUpTestSuite() {
    if (Registry::Global().Find<Backend>("gpu", DeviceKind::kGpu) == nullptr)
      RegisterLinked(Registry::Global());
    setenv("XDG_CACHE_HOME", (fs::current_path() / "cache").c_str(), 1);
  }

  // A device reads the variable when it is first opened, so each card has a device of its own.
  void SetUp() override {
    setenv("LAMINA_EMULATE_GPU", card().name, 1);
    Launches() = {};
  }

  void TearDown() override {
    EXPECT_LE(Launches().most_shared_bytes, card().shared_bytes);
    EXPECT_LE(Launches().largest_cluster, card().cluster);
    EXPECT_LE(Launches().most_cooperative_blocks, card().multiprocessors);
    EXPECT_TRUE(!Launches().overlaps || card().cluster > 1);
  }

  const Card& card() const { return kCards.at(GetParam()); }
  std::string device_name() const { return fmt::format("gpu:{}", GetParam()); }

  // Takes one step as it is and one captured, and returns the fusions that they used. cuDNN needs a
  // real card, so Lamina's own kernels do its work.
  std::set<std::string> TakeSteps(Job job) const {
    JobProto& conf = job.proto();
    conf.add_disable_pass("libraries");
    conf.set_test_steps(0);
    conf.set_validate_steps(0);
    conf.clear_validation_split();
    conf.clear_test_freq();
    conf.clear_validate_freq();
    conf.clear_early_stopping();
    for (LayerProto& layer : *conf.mutable_neuralnet()->mutable_layer()) {
      if (layer.type() == kCudnnSoftmax) layer.set_type(kSoftmax);
    }
    const std::vector<Job> members = MemberJobs(job);
    PlannedJob planned(members[0], {.device = device_name(),
                                    .data = {{Phase::kTrain, SyntheticData(members[0], 1)}},
                                    .members = static_cast<int>(members.size())});
    planned.ReadData();
    planned.Allocate();
    const int before = Launches().count;
    Worker(planned).Train(0, 2);
    EXPECT_GT(Launches().count, before);
    if (planned.train_net().plan().persistent) return {kPersistentPass};
    std::set<std::string> fusions;
    for (const Node& node : planned.train_net().plan().nodes) fusions.insert(node.fusion);
    return fusions;
  }

  static Job JobOf(int64_t batch, const std::string& shape, const std::string& layers) {
    return Job::FromText(fmt::format(
        R"(train_steps: 2  updater {{ type: kAdam  learning_rate {{ base_lr: 0.01 }} }}
        neuralnet {{
          layer {{ name: "data" type: kArrayInput store_conf {{ batchsize: {} shape: [{}] }} }}
          {}
          layer {{ name: "scores" type: kInnerProduct innerproduct_conf {{ num_output: 10 }} }}
          layer {{ name: "loss" type: kSoftmaxLoss }} }})",
        batch, shape, layers));
  }
};
INSTANTIATE_TEST_SUITE_P(, LaunchLimits, testing::Range<int>(0, kCards.size()),
                         [](const auto& each) {
                           return each.param == 0 ? "h200" : kCards.at(each.param).name;
                         });

TEST_P(LaunchLimits, TheGatedNetsOfFitTrainSideBySide) {
  for (const char* features : {"20", "300", "4096"}) {
    Job job = JobOf(256, features, R"(
        layer { name: "drop" type: kDropout dropout_conf { dropout_ratio: 0.1 } }
        layer { name: "gate" type: kFormula param { lr_scale: 5 wd_scale: 4 }
                formula_conf { expression: "x * factor" learn { name: "factor" shape: -1 init: 1 } } }
        layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 64 } }
        layer { name: "relu" type: kReLU })");
    job.proto().mutable_ensemble()->set_size(4);
    EXPECT_EQ(TakeSteps(job).contains(kPersistentPass), card().fuses) << features;
  }
}

TEST_P(LaunchLimits, EveryReadyJobFitsAndStaysFused) {
  std::map<std::string, std::set<std::string>> fusions;
  for (const char* folder : {"conf", "bench/jobs"}) {
    for (const auto& entry :
         fs::recursive_directory_iterator(fs::path(LAMINA_SOURCE_DIR) / folder)) {
      const std::string name = fs::relative(entry.path(), LAMINA_SOURCE_DIR);
      if (entry.path().extension() != ".conf") continue;
      SCOPED_TRACE(name);
      fusions[name] = TakeSteps(Job::FromFile(entry.path()));
    }
  }
  EXPECT_GE(fusions.size(), 25);
  EXPECT_EQ(fusions.at("conf/mlp.conf").contains("fuse_mlp"), card().fuses);
  for (const std::string name : {"many-tiny", "many-small", "mlp-batch-norm", "mlp-large-batch"})
    EXPECT_EQ(fusions.at("bench/jobs/" + name + ".conf").contains(kPersistentPass), card().fuses);
  EXPECT_EQ(fusions.at("conf/lenet.conf").contains("fuse_convolution"), card().fuses);
  EXPECT_EQ(fusions.at("conf/resnet18.conf").contains("fuse_convolution"), card().fuses);
  EXPECT_EQ(Launches().overlaps, card().cluster > 1);
}

// `fit` chooses among such nets.
TEST_P(LaunchLimits, MlpsOfAnyWidthFitAndStayFused) {
  for (const int batch : {1, 33, 128, 1024}) {
    for (const int width : {3, 64, 257, 700}) {
      const std::string hidden = fmt::format(
          R"(layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: {} }} }}
             layer {{ name: "relu" type: kReLU }})",
          width);
      for (const char* inputs : {"5", "300", "701"}) {
        SCOPED_TRACE(fmt::format("{} x {} x {}", batch, inputs, width));
        Job job = JobOf(batch, inputs, hidden);
        job.Set("disable_pass=persistent");
        EXPECT_EQ(TakeSteps(job).contains("fuse_mlp"), card().fuses);
        job.Set("disable_pass=");
        job.Set(fmt::format("ensemble.size={}", 1 + width));
        EXPECT_EQ(TakeSteps(job).contains(kPersistentPass), card().fuses);
      }
    }
  }
}

TEST_P(LaunchLimits, FormulasCompileAndKeepAnMlpFused) {
  const std::string hidden =
      "layer { name: 'fc' type: kInnerProduct innerproduct_conf { num_output: 40 } }";
  for (const char* activation : {"kMish", "kPReLU prelu_conf { per_channel: true }"}) {
    Job job =
        JobOf(32, "20", fmt::format("{} layer {{ name: 'act' type: {} }}", hidden, activation));
    job.Set("disable_pass=persistent");
    EXPECT_EQ(TakeSteps(job).contains("fuse_mlp"), card().fuses);
  }
  for (const char* precision : {"kBF16", "kFP16", "kFP64"}) {
    Job job = JobOf(4, "4, 2500",
                    R"(layer { name: 'groups' type: kGroupNorm groupnorm_conf { groups: 1 } }
        layer { name: 'norm' type: kRMSNorm }  layer { name: 'drop' type: kDropout }
        layer { name: 'depth' type: kStochasticDepth }  layer { name: 'slope' type: kPReLU }
        layer { name: 'most' type: kReduce reduce_conf { method: MAX axis: 1 } })");
    job.Set(std::string("precision=") + precision);
    TakeSteps(job);
  }
}

TEST_P(LaunchLimits, RecurrentLayersAreFusedOnlyWhereTheyFit) {
  int fused = 0;
  for (const int batch : {8, 64, 200}) {
    for (const int hidden : {16, 100, 256, 512, 1024}) {
      for (const char* cell : {"kGRU gru", "kLSTM lstm"}) {
        const std::string layer =
            fmt::format("layer {{ name: 'rnn' type: {}_conf {{ dim_hidden: {} }} }}", cell, hidden);
        fused += TakeSteps(JobOf(batch, "4, 6", layer)).contains("fuse_recurrence");
      }
    }
  }
  EXPECT_TRUE(card().fuses ? fused >= 8 : fused == 0) << fused;
  EXPECT_LT(fused, 30);
}

TEST_P(LaunchLimits, WideImagesAndLongSoftmaxesFit) {
  for (const int side : {8, 100, 224, 600}) {
    for (const int filters : {8, 64, 128}) {
      TakeSteps(JobOf(
          2, fmt::format("3, 8, {}", side),
          fmt::format(
              "layer {{ name: 'conv' type: kConvolution convolution_conf {{ num_filters: {} }} }}"
              "layer {{ name: 'pool' type: kPooling pooling_conf {{ kernel: 2 }} }}",
              filters)));
    }
  }
  for (const char* length : {"20000", "200000"})
    TakeSteps(JobOf(2, length, "layer { name: 'softmax' type: kSoftmax }"));
}

TEST_P(LaunchLimits, ALaunchThatAsksForTooMuchIsRefused) {
  Device& device = OpenDevice(device_name());
  const auto refusal = [&](const cuda::Grid& grid, const char* words) {
    EXPECT_THAT([&] { cuda::LaunchKernel(cuda::EmptyKernel(), device, grid, false, nullptr); },
                ThrowsMessage<RunError>(HasSubstr(words)));
  };
  refusal({.blocks = 1, .shared_bytes = card().shared_bytes}, "bytes of shared memory");
  refusal({.blocks = 1, .threads = {33, 32}}, "1056 threads");
  refusal({.blocks = 32, .cluster = 2 * card().cluster}, "blocks in a cluster");
  refusal({.blocks = card().multiprocessors + 1, .cooperative = true}, "blocks that run at once");
  EXPECT_EQ(Launches().count, 0);
}

TEST_P(LaunchLimits, MemoryEndsWhereTheCardsDoes) {
  Device& device = OpenDevice(device_name());
  const int64_t before = device.AvailableBytes();
  EXPECT_NEAR(static_cast<double>(before) / (1 << 30), card().gigabytes, 0.1);
  const Blob some({1 << 30}, DType::kUInt8, device);
  EXPECT_EQ(device.AvailableBytes(), before - some.bytes());
  EXPECT_THAT([&] { device.Allocate(before); },
              ThrowsMessage<RunError>(HasSubstr("out of memory")));
}

}  // namespace
}  // namespace lamina::test

// The persistent kernel against the plain net, on seeded random graphs.
#include "runtime/gpu_device.h"
#include "support/training_cases.h"

namespace lamina::test {
namespace {

class RandomGraph {
 public:
  // A `smooth` graph has tanh in place of each activation whose derivative jumps.
  explicit RandomGraph(uint64_t seed, bool smooth = false)
      : seed_(seed),
        smooth_(smooth),
        draw_(seed),
        widest_(seed % 2 == 0 ? 36 : 200),
        width_(Width()) {}

  Case Build() && {
    net_ = {{width_}, draw_.Between(6, widest_), draw_.Between(2, draw_.OneIn(4) ? widest_ : 9)};
    net_.members = std::vector{2, 16, 33, 100, 500}[seed_ % 5];
    ChooseUpdater();
    if (draw_.OneIn(3)) AddEmbedding();
    if (draw_.OneIn(5)) net_.Add("kDropout dropout_conf { dropout_ratio: 0.1 }");
    for (int64_t depth = draw_.Between(1, 3); depth > 0; --depth) {
      AddDense(Width());
      if (draw_.OneIn(3)) AddBranch();
    }
    net_.AddInnerProduct(net_.classes);
    AddLoss();
    return std::move(net_);
  }

 private:
  int64_t Width() {
    return draw_.OneIn(3) ? 4 * draw_.Between(2, widest_ / 4) : draw_.Between(5, widest_);
  }

  void ChooseUpdater() {
    const std::vector<std::string> updaters{"kSGD",
                                            "kSGD momentum: 0.9",
                                            "kNesterov momentum: 0.9",
                                            "kAdaGrad delta: 1e-2",
                                            "kRMSProp delta: 1e-2",
                                            "kAdaDelta delta: 1e-2",
                                            "kAdam delta: 1e-2",
                                            "kAdamW delta: 1e-2",
                                            "kAdamMax delta: 1e-2"};
    const std::string more = draw_.Of({"", "", "weight_decay: 0.1", "clip_norm: 0.3",
                                       "clip_low: -0.02 clip_high: 0.02 clip_norm: 0.2"});
    net_.updater =
        fmt::format("type: {} {} learning_rate {{ type: kCosine base_lr: 0.01 warmup_steps: 3 }}",
                    updaters[seed_ % updaters.size()], more);
  }

  // The first columns are ids, and the rest numbers.
  void AddEmbedding() {
    const int64_t ids = draw_.Between(1, 4);
    const int64_t vocabulary = draw_.Between(2, 70);
    const int64_t features = draw_.Between(1, widest_ / 4);
    net_.Add(fmt::format("kSlice slice_conf {{ slice_dim: 1 size: [{}, {}] }}", ids, width_ - ids));
    net_.Add(fmt::format(
        "kEmbedding srclayers: 'l1:0' embedding_conf {{ vocab_size: {} feature_dim: {} }}",
        vocabulary, features));
    net_.Add("kReshape reshape_conf { shape: -1 }");
    net_.Add("kConcate srclayers: ['l1:1', 'l3'] concate_conf { concate_dim: 1 }");
    net_.change_data = [=, width = width_](Dataset& data) {
      const std::span<float> values = data.features.span<float>();
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        if (i % width < ids) values[i] = static_cast<float>(Random(3).Bits(i) % vocabulary);
      }
    };
  }

  void AddActivation(const std::string& settings) {
    const bool jumps = settings.starts_with("kReLU") || settings.starts_with("kPReLU") ||
                       settings.starts_with("kFormula");
    net_.Add(smooth_ && jumps ? "kTanh" : settings);
  }

  // A batch norm cancels the bias before it, whose gradient would be nothing but rounding errors.
  void AddDense(int64_t width) {
    const std::string norm = draw_.Of({"", "", "", "kBatchNorm", "kBatchNorm", "kLayerNorm",
                                       "kLayerNorm", "kRMSNorm", "kBatchNorm frozen: true"});
    net_.AddInnerProduct(width_ = width,
                         norm == "kBatchNorm" || draw_.OneIn(5) ? "bias_term: false" : "");
    if (!norm.empty()) net_.Add(norm);
    AddActivation(draw_.Of({"kReLU", "kReLU", "kSigmoid", "kTanh", "kSTanh", "kGELU", "kSoftReLU",
                            "kReLU relu_conf { negative_slope: 0.1 }", "kSiLU", "kMish", "kPReLU",
                            "kPReLU prelu_conf { per_channel: true }",
                            "kFormula formula_conf { expression: 'tanh(x - amax(x, 1)) + 1' }"}));
    if (draw_.OneIn(3)) net_.Add("kDropout dropout_conf { dropout_ratio: 0.3 }");
    if (draw_.OneIn(8)) net_.Add("kTanh");
  }

  // The layer above then has two readers.
  void AddBranch() {
    const int start = net_.count;
    AddDense(width_);
    const std::string sources = fmt::format("srclayers: ['l{}', 'l{}']", start, net_.count);
    if (draw_.OneIn(4)) {
      net_.Add("kConcate concate_conf { concate_dim: 1 } " + sources);
      net_.Add(fmt::format("kSlice slice_conf {{ slice_dim: 1 size: [3, {}] }}", 2 * width_ - 3));
      net_.Add(fmt::format("kTanh srclayers: 'l{}:1'", net_.count));
      return;
    }
    net_.Add(
        draw_.Of({"kAdd ", "kAdd ", "kAdd add_conf { mean: true } ",
                  "kFormula formula_conf { input: ['a', 'b'] expression: 'a * sigmoid(b)' } "}) +
        sources);
    if (draw_.OneIn(2)) AddActivation("kReLU");
  }

  void AddLoss() {
    if (seed_ % 3 > 0) {
      std::string weights;
      for (int64_t c = 0; c < net_.classes; ++c)
        weights += fmt::format(" class_weight: {}", 1 + c % 3);
      const int scores = net_.count;
      net_.Add(
          fmt::format("kSoftmaxLoss softmaxloss_conf {{ {} }}",
                      draw_.Of({"", "", "label_smoothing: 0.1 topk: 2",
                                "ignore_label: 1 scale: 0.5", "label_smoothing: 0.2" + weights})));
      if (draw_.OneIn(4)) net_.Add(fmt::format("kAccuracy srclayers: 'l{}'", scores));
      return;
    }
    const std::vector<std::string> losses{"kMSELoss", "kSigmoidLoss", "kHuberLoss", "kPoissonLoss",
                                          "kSigmoidLoss sigmoidloss_conf { label_smoothing: 0.1 }"};
    net_.Add(losses[seed_ / 3 % losses.size()]);
    net_.change_data = [before = net_.change_data, width = net_.classes](Dataset& data) {
      if (before) before(data);
      data.labels = Blob({data.features.shape()[0], width});
      for (int64_t i = 0; float& target : data.labels.span<float>())
        target = Random(4).Uniform(i++);
    };
  }

  uint64_t seed_;
  bool smooth_;
  Draws draw_;
  int64_t widest_;
  int64_t width_;
  Case net_{};
};

class PersistentOnGpu : public GpuTest {
 protected:
  bool has_kernel() const { return SpecOf(gpu()).has_ampere_kernels(); }
};

TEST_F(PersistentOnGpu, GraphsOfRandomShapes) {
  std::multiset<std::string> paths;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Case each = RandomGraph(seed).Build();
    SCOPED_TRACE(each.Text());
    Trained fast = TrainCase(each, "kFP32", "");
    ExpectAlikeInFp32(fast, TrainCase(each, "kFP32", kEveryFastPath));
    paths.merge(fast.paths);
  }
  EXPECT_EQ(paths.count(kPersistentPass), has_kernel() ? 60 : 0);
  EXPECT_EQ(paths.count("shared memory") > 10, has_kernel());
  EXPECT_EQ(paths.count("half a block") > 0, has_kernel());
  EXPECT_LT(paths.count("shared memory"), 40);
}

// Rounding moves some of a ReLU's inputs across 0. In a deep net that changes an update by several
// percent, with cuBLASLt too, and so would hide an error of that size.
TEST_F(PersistentOnGpu, SmoothGraphsInTf32) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Case each = RandomGraph(seed, true).Build();
    const Trained rounded = TrainCase(each, "kTF32", "");
    EXPECT_TRUE(UpdatesAlike(rounded, TrainCase(each, "kFP32", kEveryFastPath), 0.01))
        << each.Text();
    EXPECT_TRUE(Near(rounded.end, TrainCase(each, "kTF32", "").end, 0));
  }
}

// Such a loss's gradient does not wait for the forward pass, and the layers' gradients still must.
TEST_F(PersistentOnGpu, LossesThatAreLinear) {
  for (const char* layer :
       {"kReLU", "kSigmoid", "kLayerNorm layernorm_conf { epsilon: 0 }", "kBatchNorm"}) {
    for (const int members : {2, 500}) {
      Case net{{9}, 21, 3};
      net.members = members;
      for (int depth = 0; depth < 3; ++depth) {
        net.AddInnerProduct(20, "bias_term: false");
        net.Add(layer);
        net.Add("kTanh");
      }
      net.Add("kFormulaLoss formula_conf { expression: '0.1 * x' }");
      SCOPED_TRACE(net.Text());
      const Trained fast = TrainCase(net, "kFP32", "");
      EXPECT_EQ(fast.paths.contains(kPersistentPass), has_kernel());
      ExpectAlikeInFp32(fast, TrainCase(net, "kFP32", kEveryFastPath));
    }
  }
}

// The rows and the rates are worked out for several steps at a time, and a launch may end anywhere.
TEST_F(PersistentOnGpu, ManySteps) {
  for (const uint64_t seed : {2, 5}) {
    const Case each = RandomGraph(seed).Build();
    EXPECT_TRUE(UpdatesAlike(TrainCase(each, "kFP32", "", 70),
                             TrainCase(each, "kFP32", kEveryFastPath, 70), 1e-3))
        << each.Text();
  }
}

// Little enough for compute-sanitizer's racecheck.
TEST_F(PersistentOnGpu, OneStepOfEachInstruction) {
  for (uint64_t seed = 0; seed < 14; ++seed) {
    const Case each = RandomGraph(seed).Build();
    EXPECT_TRUE(UpdatesAlike(TrainCase(each, "kTF32", "", 1),
                             TrainCase(each, "kFP32", kEveryFastPath, 1), BoundFor("kTF32")))
        << each.Text();
  }
}

}  // namespace
}  // namespace lamina::test

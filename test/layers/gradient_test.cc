#include <fmt/format.h>

#include <cmath>
#include <set>

#include "job/layer_types.h"
#include "job/schema.h"
#include "lamina/gradient_check.h"
#include "net/lone_layer.h"
#include "support/fixtures.h"
#include "support/layers.h"

namespace lamina::test {
namespace {

struct GradientCase {
  std::string text;
  std::vector<BlobSpec> sources;
};

// Every layer type, on a shape drawn from the seed.
std::vector<GradientCase> CasesFor(uint64_t seed) {
  auto draw = [seed, draws = 0](int64_t least, int64_t most) mutable {
    return least + static_cast<int64_t>(Random(seed).Bits(draws++) % (most - least + 1));
  };
  const BlobSpec x{{draw(1, 6), draw(2, 5), draw(2, 37)}};
  const BlobSpec labels{{x.shape[0]}, DType::kInt32};
  const auto product = [&](const std::string& more) {
    return fmt::format("type: kInnerProduct innerproduct_conf {{ num_output: {} {} }}", draw(1, 40),
                       more);
  };
  return {{"type: kReLU", {x}},
          {"type: kReLU relu_conf { negative_slope: 0.2 }", {x}},
          {"type: kReLU relu_conf { negative_slope: -0.5 }", {x}},
          {"type: kSigmoid", {x}},
          {"type: kTanh", {x}},
          {"type: kSTanh", {x}},
          {"type: kGELU", {x}},
          {"type: kSoftReLU", {x}},
          {"type: kSoftReLU softrelu_conf { threshold: 1 }", {x}},
          {"type: kLogSoftmax", {x}},
          {"type: kLogSoftmax softmax_conf { axis: -2 }", {x}},
          {"type: kTrace", {x}},
          {"type: kTrace trace_conf { offset: -1 axis1: 2 axis2: 1 }", {x}},
          {"type: kNLLLoss softmaxloss_conf { scale: 3 topk: 2 }", {x, labels}},
          {"type: kDropout dropout_conf { dropout_ratio: 0.3 }", {x}},
          {"type: kAdd", {x, x, x}},
          {"type: kAdd add_conf { mean: true }", {x, x, x}},
          {"type: kReshape reshape_conf { shape: -1 }", {x}},
          {"type: kSoftmax", {x}},
          {"type: kSoftmax softmax_conf { axis: 1 }", {x}},
          {"type: kCudnnSoftmax", {x}},
          {"type: kCudnnSoftmax softmax_conf { axis: 1 }", {x}},
          {"type: kCudnnSoftmax softmax_conf { axis: -1 }", {x}},
          {product(""), {x}},
          {product("transpose: true"), {x}},
          {product("bias_term: false"), {x}},
          {"type: kSoftmaxLoss softmaxloss_conf { scale: 2 topk: 2 }", {x, labels}},
          {"type: kMSELoss mseloss_conf { scale: 0.5 }", {x, x}},
          {"type: kAccuracy argsort_conf { topk: 3 }", {x, labels}}};
}

// The same for the layers of images and sequences.
std::vector<GradientCase> NetCasesFor(uint64_t seed) {
  auto draw = [seed, draws = 0](int64_t least, int64_t most) mutable {
    return least + static_cast<int64_t>(Random(seed).Fork(1).Bits(draws++) % (most - least + 1));
  };
  const auto both = [&](const char* name, int64_t least, int64_t most) {
    const int64_t across = draw(least, most);
    return fmt::format(" {0}_x: {1} {0}_y: {2}", name, across, draw(least, most));
  };
  const int64_t groups = draw(1, 3);
  const BlobSpec image{{draw(3, 4), groups * draw(1, 7), draw(5, 8), draw(5, 8)}};
  const BlobSpec steps{{draw(3, 5), draw(1, 5), draw(2, 20)}};
  const BlobSpec rows{{draw(4, 9), draw(1, 40)}};
  const BlobSpec step_labels{{steps.shape[0], steps.shape[1]}, DType::kInt32};
  const std::string filters =
      fmt::format(" convolution_conf {{ num_filters: {}", groups * draw(1, 6));
  std::string slide = both("pad", 0, 1);
  slide += both("stride", 1, 3);
  slide += both("kernel", 2, 3);
  const std::string window = slide + (seed % 2 == 0 ? "" : " ceil_mode: true");
  const std::string state = fmt::format("_conf {{ dim_hidden: {}", draw(1, 21));
  std::vector<GradientCase> cases{
      {"type: kConvolution" + filters + slide + both("dilation", 1, 2) +
           fmt::format(" groups: {} }}", groups),
       {image}},
      {"type: kCudnnConv" + filters + " pad: 1 bias_term: false }", {image}},
      {"type: kConvolution" + filters + " }", {{{3, 4, 5}}}},
      {"type: kPooling pooling_conf {" + window + " }", {image}},
      {"type: kPooling pooling_conf { pool: AVG" + window + " }", {image}},
      {"type: kPooling pooling_conf { global: true }", {image}},
      {"type: kBatchNorm", {image}},
      {"type: kBM", {rows}},
      {"type: kBatchNorm frozen: true", {steps}},
      {"type: kLayerNorm", {steps}},
      {"type: kLayerScale layerscale_conf { initial: 0.5 }", {steps}},
      {"type: kLayerNorm layernorm_conf { axis: 1 }", {image}},
      {fmt::format("type: kLRN lrn_conf {{ local_size: {} }}", draw(1, 5)), {image}},
      {fmt::format("type: kActivation activation_conf {{ type: {} }}", seed % 4 + 1), {rows}},
      {"type: kConcate concate_conf { concate_dim: 1 }", {image, image}},
      {"type: kConcate", {image, image}},
      {"type: kImagePreprocess rgbimage_conf { cropsize: 4 mirror: true scale: 0.5 }", {image}},
      {"type: kEuclideanLoss", {rows, rows}},
      {"type: kArgSort argsort_conf { topk: 2 }", {steps}},
      {"type: kGRU gru_conf { dim_hidden: 3 }", {rows, {{rows.shape[0], 3}}}},
      {"type: kSlice slice_conf { slice_dim: -1 size: [1, " + std::to_string(steps.shape[2] - 1) +
           "] }",
       {steps}},
      {"type: kSplit split_conf { num_splits: 2 }", {rows}},
      {"type: kEmbedding embedding_conf { vocab_size: 5 feature_dim: 7 }", {rows}},
      {"type: kEmbedding embedding_conf { vocab_size: 9 feature_dim: 131 }", {step_labels}},
      {"type: kOneHot onehot_conf { vocab_size: 6 }", {step_labels}},
      {"type: kGRU gru" + state + " }", {steps}},
      {"type: kLSTM lstm" + state + " }", {steps}},
      {(seed % 2 == 0 ? "type: kGRU gru" : "type: kLSTM lstm") + state +
           " bias_term: false last_step: true }",
       {steps}},
      {"type: kInnerProduct innerproduct_conf { num_output: 5 axis: -1 }", {steps}},
      {"type: kSoftmaxLoss softmaxloss_conf { label_smoothing: 0.3 ignore_label: 0 axis: -1 }",
       {steps, step_labels}},
      {"type: kSoftmaxLoss softmaxloss_conf { class_weight: [1, 0.2, 3] }",
       {{{3, 3, 2, 4}}, {{3, 2, 4}, DType::kInt32}}},
      {"type: kNLLLoss softmaxloss_conf { class_weight: [2, 0, 1] label_smoothing: 0.1 }",
       {{{9, 3}}, {{9}, DType::kInt32}}},
      {"type: kSigmoidLoss sigmoidloss_conf { scale: 2 }", {rows, rows}},
      {"type: kSigmoidLoss", {rows, {rows.shape, DType::kInt32}}}};
  for (size_t i = cases.size(); i-- > 0;) {
    if (!InCudnn(cases[i].text).empty())
      cases.push_back({InCudnn(cases[i].text), cases[i].sources});
  }
  return cases;
}

// The same for the layers that are formulas, or have one for some settings.
std::vector<GradientCase> FormulaCasesFor(uint64_t seed) {
  const auto size = static_cast<int64_t>(seed);
  const BlobSpec x{{3 + size, 4, 2 + 5 * size}};
  const BlobSpec weights{{x.shape[0]}};
  std::vector<GradientCase> cases{
      {"type: kFormula formula_conf { expression: 'x * detach(x)' }", {x}},
      {"type: kFormulaLoss formula_conf { expression: 'softplus(x * y)' }", {x, x}},
      {"type: kPReLU prelu_conf { per_channel: true }", {x}},
      {"type: kScale scale_conf { factor: -2 shift: 1 }", {x}},
      {"type: kGroupNorm groupnorm_conf { groups: 2 }", {x}},
      {"type: kPermute permute_conf { order: [0, -1, 1] }", {x}},
      {"type: kReduce reduce_conf { method: MAX axis: 1 }", {x}},
      {"type: kParameter parameter_conf { shape: [2, 3] }", {x}},
      {"type: kMultiply", {x, weights, x}},
      {"type: kQuantileLoss quantileloss_conf { quantile: 0.9 }", {x, x}},
      {"type: kSoftmaxLoss softmaxloss_conf { axis: 1 }", {x, x, weights}},
      {"type: kNLLLoss", {x, {weights.shape, DType::kInt32}, weights}},
      {"type: kAccuracy argsort_conf { axis: -1 }", {x, x}}};
  for (const std::string type : {"kSiLU", "kMish", "kELU", "kSELU", "kHardSwish", "kGELUTanh",
                                 "kRMSNorm", "kStopGradient", "kStochasticDepth"})
    cases.push_back({"type: " + type, {x}});
  for (const std::string type : {"kMAELoss", "kHuberLoss", "kPoissonLoss", "kMSELoss"})
    cases.push_back({"type: " + type, {x, x, weights}});
  for (const std::string type : {"kFocalLoss", "kDiceLoss", "kSigmoidLoss"})
    cases.push_back({"type: " + type, {x, {x.shape, DType::kInt32}, weights}});
  return cases;
}

// The same for attention and the other layers of padded sequences.
std::vector<GradientCase> TransformerCasesFor(uint64_t seed) {
  const auto size = static_cast<int64_t>(seed);
  const auto steps = [&](int64_t count, int64_t features) {
    return BlobSpec{{3, count + 3 * size, features}};
  };
  const BlobSpec lengths{{3}, DType::kInt32};
  const BlobSpec ids{{3, 5}, DType::kInt32};
  const auto attention = [](const std::string& settings) {
    return "type: kAttention attention_conf { " + settings + " }";
  };
  std::vector<GradientCase> cases{
      {attention("heads: 2"), {steps(4, 18)}},
      {attention("heads: 4 kv_heads: 2 causal: true rotary_base: 100"), {steps(5, 32), lengths}},
      {attention("heads: 2 dropout_ratio: 0.3 scale: 0.7"), {steps(2, 10), steps(6, 20), lengths}},
      {attention("heads: 3 kv_heads: 1 rotary_frequency: [1, 0.3]"),
       {steps(6, 12), steps(3, 4), steps(3, 4)}},
      {"type: kPositions", {steps(4, 7)}},
      {"type: kPositions positions_conf { size: 20 offset: 2 }", {steps(4, 7)}},
      {"type: kLengths lengths_conf { padding_id: 0 }", {ids}},
      {"type: kEmbedding embedding_conf { vocab_size: 3 feature_dim: 4 padding_id: 1 }", {ids}}};
  for (const std::string type : {"kGRU gru", "kLSTM lstm", "kCudnnGRU gru", "kCudnnLSTM lstm"}) {
    const std::string text =
        "type: " + type + "_conf { dim_hidden: 3 " + (seed == 1 ? "last_step: true " : "");
    cases.push_back({text + "}", {steps(4, 5), {{3, 3}}, lengths}});
    cases.push_back({text + "bidirectional: true }", {steps(4, 5), lengths}});
    cases.push_back({text + "bidirectional: true bias_term: false }", {steps(4, 5)}});
  }
  for (const std::string method : {"MEAN", "MAX", "FIRST", "LAST"}) {
    const std::string text = "type: kTimePooling timepooling_conf { method: " + method + " }";
    cases.insert(cases.end(), {{text, {steps(4, 7)}}, {text, {steps(4, 7), lengths}}});
  }
  return cases;
}

std::vector<GradientCase> VisionCasesFor(uint64_t seed) {
  const auto n = static_cast<int64_t>(seed);
  const BlobSpec image{{2, 4, 4 + n, 6 - n}};
  const BlobSpec line{{3, 2, 9 + n}};
  return {
      {"type: kTransposedConvolution convolution_conf { num_filters: 6 groups: 2 stride: 2 pad: 1 "
       "output_pad: 1 }",
       {image}},
      {"type: kTransposedConvolution convolution_conf { num_filters: 3 dimensions: 1 dilation: 2 }",
       {line}},
      {"type: kConvolution convolution_conf { num_filters: 3 dimensions: 1 stride: 2 pad: 1 }",
       {line}},
      {"type: kPooling pooling_conf { dimensions: 1 }", {line}},
      {"type: kResize resize_conf { scale: 2 }", {image}},
      {"type: kResize resize_conf { method: BILINEAR size: [7, 3] }", {image}},
      {"type: kResize resize_conf { method: BICUBIC size: 13 }", {line}},
      {"type: kAdaptivePooling adaptivepooling_conf { size: 3 }", {image}},
      {"type: kAdaptivePooling adaptivepooling_conf { size: [2, 3] pool: MAX }", {image}},
      {"type: kPad pad_conf { pad: 2 mode: REFLECT }", {image}},
      {"type: kPad pad_conf { before: [1, 0, -1] after: [2, 1, 1] value: 3 }", {image}},
      {"type: kSelect select_conf { axis: 1 index: [3, 0, 3] }", {image}},
      {"type: kSelect select_conf { axis: 1 begin: 1 end: 3 }", {image}},
      {"type: kSelect select_conf { axis: 2 begin: 1 }", {image}},
      {"type: kMatMul matmul_conf { transpose_a: true }", {image, image}},
      {"type: kMatMul matmul_conf { transpose_b: true }", {line, line}},
      {"type: kIoU", {image, {{2, 4 + n, 6 - n}, DType::kInt32}}}};
}

TEST(GradientCases, CoverEveryBuiltInType) {
  // These have no gradient to check, and the tests of SINGA's jobs run them.
  std::set<std::string> covered{"kRBM",       "kRandomLoss",   "kRecall",       "kRemember",
                                "kCSVOutput", "kRecordOutput", "kCharRNNOutput"};
  for (const GradientCase& each : CasesFor(0)) covered.insert(TypeOf(ParseLayer(each.text)));
  for (const GradientCase& each : NetCasesFor(0)) covered.insert(TypeOf(ParseLayer(each.text)));
  for (const GradientCase& each : FormulaCasesFor(0)) covered.insert(TypeOf(ParseLayer(each.text)));
  for (const GradientCase& each : TransformerCasesFor(0))
    covered.insert(TypeOf(ParseLayer(each.text)));
  for (const GradientCase& each : VisionCasesFor(0)) covered.insert(TypeOf(ParseLayer(each.text)));
  for (const LayerTypeInfo& type : LayerTypes()) {
    const bool built_in = LayerType_descriptor()->FindValueByName(type.name) != nullptr;
    EXPECT_TRUE(!built_in || type.kind == "input" || covered.contains(type.name)) << type.name;
  }
}

using Gradients = DeviceTest;
LAMINA_ON_EACH_DEVICE(Gradients);

TEST_P(Gradients, EveryLayerPassesOnRandomShapes) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    for (const GradientCase& each : CasesFor(seed)) {
      const GradientReport report = CheckGradients(each.text, each.sources, device(), seed);
      EXPECT_TRUE(report) << each.text << " on " << each.sources[0].shape.ToString() << ": "
                          << report.message;
      EXPECT_THAT(report.message, Not(HasSubstr("no GPU variant"))) << each.text;
    }
  }
}

TEST_P(Gradients, SoDoThoseOfImagesAndSequences) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    for (const GradientCase& each : NetCasesFor(seed)) {
      const GradientReport report = CheckGradients(each.text, each.sources, device(), seed);
      EXPECT_TRUE(report) << each.text << " on " << each.sources[0].shape.ToString() << ": "
                          << report.message;
      EXPECT_THAT(report.message, Not(HasSubstr("no GPU variant"))) << each.text;
    }
  }
}

TEST_P(Gradients, SoDoThoseThatAreFormulas) {
  for (uint64_t seed = 0; seed < 2; ++seed) {
    for (const GradientCase& each : FormulaCasesFor(seed)) {
      const GradientReport report = CheckGradients(each.text, each.sources, device(), seed);
      EXPECT_TRUE(report) << each.text << ": " << report.message;
    }
  }
}

TEST_P(Gradients, SoDoThoseOfTransformers) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    for (const GradientCase& each : TransformerCasesFor(seed)) {
      const GradientReport report = CheckGradients(each.text, each.sources, device(), seed);
      EXPECT_TRUE(report) << each.text << ": " << report.message;
    }
  }
}

TEST_P(Gradients, SoDoThoseThatResizePadAndSelect) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    for (const GradientCase& each : VisionCasesFor(seed)) {
      const GradientReport report = CheckGradients(each.text, each.sources, device(), seed);
      EXPECT_TRUE(report) << each.text << ": " << report.message;
    }
  }
}

TEST_P(Gradients, HoldOnShapesThatTakeOtherKernels) {
  const auto labelled = [](int64_t rows, int64_t classes) {
    return std::vector<BlobSpec>{{{rows, classes}}, {{rows}, DType::kInt32}};
  };
  for (const GradientCase& each : std::vector<GradientCase>{
           {"type: kSoftmaxLoss softmaxloss_conf { topk: 900 }", labelled(3, 2500)},
           {"type: kSoftmaxLoss", labelled(4200, 3)},
           {"type: kNLLLoss", labelled(3, 2500)},
           {"type: kMSELoss", {{{40, 700}}, {{40, 700}}}},
           {"type: kDropout", {{{9, 1001}}}},
           {"type: kBatchNorm", {{{5, 264, 3, 3}}}},
           {"type: kBatchNorm", {{{3, 3, 30, 31}}}},
           {"type: kLayerNorm", {{{2, 4500}}}},
           {"type: kLayerNorm", {{{3, 700, 4}}}},
           {"type: kEmbedding embedding_conf { vocab_size: 1100 feature_dim: 2 }", {{{5, 300}}}},
           {"type: kEmbedding embedding_conf { vocab_size: 1100 feature_dim: 2 }", {{{3, 300}}}},
           {"type: kConvolution convolution_conf { num_filters: 3 kernel: 4 }", {{{3, 17, 4, 5}}}},
           {"type: kInnerProduct innerproduct_conf { num_output: 4100 }", {{{3, 5}}}},
           {"type: kInnerProduct innerproduct_conf { num_output: 9 }", {{{700, 33}}}}}) {
    const GradientReport report = CheckGradients(each.text, each.sources, device());
    EXPECT_TRUE(report) << each.text << ": " << report.message;
  }
}

// y = x^2, in fp32 only, with the mistake that its settings name.
class SquareLayer : public NeuronLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    mistake_ = conf.name();
    net.AddOutput(net.source(0).shape);
    if (mistake_ == "forgets") net.GradientReads(Reads::kNothing);
  }
  void ComputeFeature(Phase, const Pass& pass) override {
    const auto x = pass.source(0).span<float>();
    for (size_t i = 0; i < x.size(); ++i) pass.output(0).data<float>()[i] = x[i] * x[i];
  }
  void ComputeGradient(const Pass& pass) override {
    const auto dx = pass.source_grad(0).span<float>();
    for (size_t i = 0; i < dx.size(); ++i) {
      const float right =
          2 * pass.source(0).data<float>()[i] * pass.output_grad(0).data<float>()[i];
      if (mistake_ == "skips" && pass.source(0).data<float>()[i] < 0) continue;
      dx[i] = mistake_ == "scales" ? 1.03F * right : mistake_ == "adds" ? dx[i] + right : right;
    }
  }

 private:
  std::string mistake_;
};

// The mean of |x|, in fp32 only. Its name is the factor by which its gradient is off.
class MeanSizeLayer : public LossLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    factor_ = std::stof(conf.name());
    net.AddMetric("loss");
  }
  void ComputeFeature(Phase, const Pass& pass) override {
    const Blob rows = pass.source(0).Rows(0, pass.step()->rows);
    for (const float x : rows.span<float>()) pass.metric(0)->Add(std::abs(x), 1);
  }
  void ComputeGradient(const Pass& pass) override {
    const int64_t count = pass.source(0).Rows(0, pass.step()->rows).size();
    pass.source_grad(0).Zero();
    for (int64_t i = 0; i < count; ++i) {
      pass.source_grad(0).data<float>()[i] = std::copysign(1.0F, pass.source(0).data<float>()[i]) *
                                             factor_ / static_cast<float>(count);
    }
  }

 private:
  float factor_ = 1;
};

TEST(GradientChecker, JudgesAWideMeanInFp32) {
  Registry::Global().Add<MeanSizeLayer>("test_mean_size");
  for (const std::string factor : {"1", "0", "0.5", "2", "-1"}) {
    const GradientReport report =
        CheckGradients(R"(user_type: "test_mean_size" name: ")" + factor + '"', {{{4, 3072}}});
    EXPECT_EQ(report.passed, factor == "1") << factor << ": " << report.message;
  }
}

TEST(GradientChecker, FindsTheUsualMistakes) {
  Registry::Global().Add<SquareLayer>("test_square");
  const auto check = [](const std::string& name) {
    return CheckGradients(R"(user_type: "test_square" name: ")" + name + '"', {{{4, 50}}});
  };
  EXPECT_TRUE(check("right")) << check("right").message;
  EXPECT_FALSE(check("scales"));
  EXPECT_THAT(check("scales").message, Mentions("SquareLayer", "source 0", "finite differences"));
  EXPECT_THAT(check("skips").message, HasSubstr("must be overwritten"));
  EXPECT_THAT(check("adds").message, HasSubstr("must be overwritten"));
  EXPECT_THAT(ErrorOf([&] { check("forgets"); }), HasSubstr("GradientReads"));
  EXPECT_THAT(ErrorOf([] {
                Train(Job::FromText(R"(train_steps: 0 precision: kFP64 neuralnet {
      layer { name: "data" type: kArrayInput store_conf { batchsize: 1 } }
      layer { name: "square" user_type: "test_square" } })"),
                      {.device = "cpu", .data = {{Phase::kTrain, {Blob({2, 2})}}}});
              }),
              Mentions("layer \"square\"", "cannot compute in fp64"));
}

}  // namespace
}  // namespace lamina::test

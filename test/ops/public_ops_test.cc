// The functions of lamina/ops.h against worked examples, the built-in layers and finite
// differences.
#include <numeric>

#include "lamina/gradient_check.h"
#include "lamina/ops.h"
#include "runtime/step_record.h"
#include "support/fixtures.h"
#include "support/layers.h"

namespace lamina::test {
namespace {

class PublicOps : public DeviceTest {
 protected:
  Blob Of(const Shape& shape, const std::vector<float>& values) const {
    return Blob::From(shape, values).To(device());
  }
  Blob New(const BlobSpec& spec) const { return Blob(spec, device()); }
  Blob Counting(const Shape& shape) const {
    std::vector<float> values(shape.size());
    std::iota(values.begin(), values.end(), 0);
    return Of(shape, values);
  }

  // A built-in layer that has run forward and backward on random blobs.
  LoneLayer Reference(const std::string& conf, const Shape& x) const {
    LoneLayer layer(ParseLayer(conf), {{x}}, {.device = &device(), .libraries = false});
    const Bindings& blobs = layer.blobs();
    uint64_t seed = 0;
    for (const auto* role : {&blobs.sources, &blobs.params, &blobs.output_grads}) {
      for (const std::optional<Blob>& blob : *role)
        blob->CopyFrom(RandomBlob(blob->shape(), ++seed));
    }
    layer.Forward();
    layer.Backward();
    return layer;
  }
  ops::Gradients NewGradients(const Bindings& of) const {
    return {New(of.sources[0]->spec()), New(of.params[0]->spec()), New(of.params[1]->spec())};
  }
  static void ExpectResultsOf(const Bindings& layer, const Blob& y,
                              const ops::Gradients& gradients) {
    EXPECT_TRUE(Near(y, *layer.outputs[0], 0));
    EXPECT_TRUE(Near(gradients.x, *layer.source_grads[0], 0));
    EXPECT_TRUE(Near(gradients.weight, *layer.param_grads[0], 0));
    EXPECT_TRUE(Near(gradients.bias, *layer.param_grads[1], 0));
  }
};
LAMINA_ON_EACH_DEVICE(PublicOps);

TEST_P(PublicOps, MatMulTakesBatchesTransposesAndAnEpilogue) {
  const Blob a = Counting({2, 2, 3});
  const Blob c = New({{2, 2, 2}});
  ops::MatMul(a, a, c, ops::Transpose::kB);
  EXPECT_THAT(c.ToVector<float>(), ElementsAre(5, 14, 14, 50, 149, 212, 212, 302));
  ops::MatMul(a, Of({3, 2}, {1, 0, 0, 1, -1, 0}), c, ops::Transpose::kNone,
              {.alpha = 2, .bias = Of({2}, {1, -9}), .activation = {ops::Activation::Kind::kRelu}});
  EXPECT_THAT(c.ToVector<float>(), ElementsAre(0, 0, 0, 0, 0, 5, 0, 11));
  ops::MatMul(Of({3, 2}, {1, 0, 0, 0, 0, 1}), a, c, ops::Transpose::kBoth, {.beta = 1});
  EXPECT_THAT(c.ToVector<float>(), ElementsAre(0, 3, 2, 5, 6, 14, 8, 22));
}

// As attention has them: two heads side by side in each row.
TEST_P(PublicOps, GemmReadsAndWritesMatricesInsideWiderRows) {
  const Blob x = Counting({2, 4});
  const Blob c = New({{2, 4}});
  ops::Gemm({.m = 2,
             .n = 2,
             .k = 2,
             .transpose_b = true,
             .lda = 4,
             .ldb = 4,
             .ldc = 4,
             .batch = 2,
             .stride_a = 2,
             .stride_b = 2,
             .stride_c = 2},
            x, x, c);
  EXPECT_THAT(c.ToVector<float>(), ElementsAre(1, 5, 13, 33, 5, 41, 33, 85));
}

TEST_P(PublicOps, ElementwiseOpsBroadcastFromTheLastAxis) {
  const Blob y = New({{2, 3}});
  ops::Apply(ops::Binary::kSubtract, Of({2, 1}, {10, 20}), Counting({3}), y);
  EXPECT_THAT(y.ToVector<float>(), ElementsAre(10, 9, 8, 20, 19, 18));
  ops::Apply(ops::Unary::kCopy, Of({}, {7}), y);
  EXPECT_THAT(y.ToVector<float>(), testing::Each(7));

  const Blob x = Of({3}, {0.25, 4, -1});
  const auto result = [&](auto function, const auto&... operand) {
    Blob out = New(x.spec());
    ops::Apply(function, x, operand..., out);
    return out;
  };
  using ops::Binary;
  using ops::Unary;
  for (const auto& [function, expected] :
       std::map<Unary, std::vector<float>>{{Unary::kNegate, {-0.25, -4, 1}},
                                           {Unary::kAbs, {0.25, 4, 1}},
                                           {Unary::kSquare, {0.0625, 16, 1}},
                                           {Unary::kSqrt, {0.5, 2, NAN}},
                                           {Unary::kRsqrt, {2, 0.5, NAN}},
                                           {Unary::kReciprocal, {4, 0.25, -1}},
                                           {Unary::kExp, {1.2840254, 54.59815, 0.36787945}},
                                           {Unary::kLog, {-1.3862944, 1.3862944, NAN}}})
    EXPECT_TRUE(Near(result(function), Of({3}, expected), 0, 1e-6)) << static_cast<int>(function);
  for (const auto& [function, expected] :
       std::map<Binary, std::vector<float>>{{Binary::kAdd, {4.25, 8, 3}},
                                            {Binary::kMultiply, {1, 16, -4}},
                                            {Binary::kDivide, {0.0625, 1, -0.25}},
                                            {Binary::kMinimum, {0.25, 4, -1}},
                                            {Binary::kMaximum, {4, 4, 4}},
                                            {Binary::kPower, {0.00390625, 256, 1}},
                                            {Binary::kGreater, {0, 0, 0}},
                                            {Binary::kEqual, {0, 1, 0}}}) {
    EXPECT_TRUE(Near(result(function, 4.0), Of({3}, expected), 0, 1e-6))
        << static_cast<int>(function);
    EXPECT_TRUE(Near(result(function, Of({3}, {4, 4, 4})), Of({3}, expected), 0, 1e-6));
  }
  EXPECT_THAT(result(Binary::kGreater, 0.0).ToVector<float>(), ElementsAre(1, 1, 0));
}

TEST_P(PublicOps, ReduceUndoesABroadcast) {
  const auto reduced = [&](ops::Reduction reduction, const Blob& x, const Shape& shape) {
    const Blob y = New({shape});
    ops::Reduce(reduction, x, y);
    return y.ToVector<float>();
  };
  const Blob x = Counting({2, 3, 2});
  EXPECT_THAT(reduced(ops::Reduction::kSum, x, {2}), ElementsAre(30, 36));
  EXPECT_THAT(reduced(ops::Reduction::kSum, x, {3, 1}), ElementsAre(14, 22, 30));
  EXPECT_THAT(reduced(ops::Reduction::kMean, x, {2, 1, 1}), ElementsAre(2.5, 8.5));
  EXPECT_THAT(reduced(ops::Reduction::kMax, x, {2, 1, 2}), ElementsAre(4, 5, 10, 11));
  EXPECT_THAT(reduced(ops::Reduction::kMin, x, {2, 3, 1}), ElementsAre(0, 2, 4, 6, 8, 10));
  EXPECT_THAT(reduced(ops::Reduction::kMean, Counting({100001}), {}), ElementsAre(50000));
  EXPECT_TRUE(std::isnan(reduced(ops::Reduction::kMax, Of({3}, {1, NAN, 2}), {})[0]));
}

TEST_P(PublicOps, PermuteTakesEveryOrderOfFourAxes) {
  const Shape shape{2, 3, 4, 5};
  std::vector<int> axes{0, 1, 2, 3};
  do {
    const Shape permuted{shape[axes[0]], shape[axes[1]], shape[axes[2]], shape[axes[3]]};
    const Blob y = New({permuted});
    ops::Permute(Counting(shape), axes, y);
    std::vector<float> expected(shape.size());
    for (int64_t i = 0; i < shape.size(); ++i) {
      for (int axis = 0; axis < 4; ++axis)
        expected[i] += static_cast<float>(i / permuted.Count(axis + 1, 4) % permuted[axis] *
                                          shape.Count(axes[axis] + 1, 4));
    }
    EXPECT_EQ(y.ToVector<float>(), expected) << permuted.ToString();
  } while (std::next_permutation(axes.begin(), axes.end()));
}

TEST_P(PublicOps, ReduceTakesAViewThatIsNotAligned) {
  const Blob ones = Of({8001}, std::vector<float>(8001, 1));
  const Blob sums = New({{4}});
  ops::Reduce(ops::Reduction::kSum, ones.Rows(1, 8000).Reshaped({2000, 4}), sums);
  EXPECT_THAT(sums.ToVector<float>(), testing::Each(2000));
}

TEST_P(PublicOps, NormsGiveWhatTheirLayersGive) {
  const LoneLayer layer_norm =
      Reference("type: kLayerNorm layernorm_conf { epsilon: 0.01 axis: -1 }", {3, 4, 7});
  const Bindings& l = layer_norm.blobs();
  Blob y = New(l.sources[0]->spec());
  Blob buffer = New(ops::LayerNormBuffer(y.spec(), {7}));
  ops::Gradients gradients = NewGradients(l);
  ops::LayerNorm(*l.sources[0], *l.params[0], *l.params[1], 0.01, buffer, y);
  ops::LayerNormGradient(*l.sources[0], *l.params[0], buffer, *l.output_grads[0], gradients);
  ExpectResultsOf(l, y, gradients);
  gradients.x.CopyFrom(*l.output_grads[0]);
  ops::LayerNormGradient(*l.sources[0], *l.params[0], buffer, gradients.x, gradients);  // In place.
  ExpectResultsOf(l, y, gradients);

  const LoneLayer batch_norm = Reference("type: kBatchNorm", {6, 5, 2, 3});
  const Bindings& b = batch_norm.blobs();
  const StepRecord record{{0, 0, 0, 6}};
  const Blob step = New({{sizeof record}, DType::kUInt8});
  device().Copy(step.raw(), &record, sizeof record);
  const ops::BatchNormParams params{*b.params[0], *b.params[1], New({{5}}), New({{5}})};
  y = New(b.sources[0]->spec());
  buffer = New(ops::BatchNormBuffer(y.spec()));
  gradients = NewGradients(b);
  ops::BatchNorm(*b.sources[0], params, static_cast<StepInfo*>(step.raw()), buffer, y);
  ops::BatchNormGradient(*b.sources[0], params, static_cast<StepInfo*>(step.raw()), buffer,
                         *b.output_grads[0], gradients);
  ExpectResultsOf(b, y, gradients);
  EXPECT_THAT(params.running_var.ToVector<float>(), testing::Each(testing::Gt(0)));
}

TEST_P(PublicOps, ConvolutionGivesWhatItsLayerGives) {
  const LoneLayer layer = Reference(
      "type: kConvolution convolution_conf { num_filters: 6 kernel_y: 2 kernel_x: 3 "
      "stride_y: 2 stride_x: 1 pad_y: 1 pad_x: 0 dilation_x: 2 groups: 2 }",
      {3, 4, 7, 9});
  const Bindings& c = layer.blobs();
  const Blob& x = *c.sources[0];
  const Blob& weight = *c.params[0];
  const ops::ConvolutionOptions options{{2, 1}, {1, 0}, {1, 2}, 2};
  const Blob y = New({ops::ConvolutionShape(x.shape(), weight.shape(), options)});
  const Blob buffer = New(ops::ConvolutionBuffer(x.spec(), weight.shape(), options, device()));
  const ops::Gradients gradients = NewGradients(c);
  ops::Convolution(x, weight, *c.params[1], options, buffer, y);
  ops::ConvolutionGradient(x, weight, options, buffer, *c.output_grads[0], gradients);
  ExpectResultsOf(c, y, gradients);
}

TEST_P(PublicOps, APluginThatUsesThemRunsOnTheDeviceInEveryPrecision) {
  const fs::path plugin = BuildFolder() / "lib/test-plugins/libfrom_ops.so";
  LoadPlugin(plugin);
  const GradientReport report = CheckGradients("user_type: 'gated'", {{{5, 7}}}, device());
  EXPECT_TRUE(report.passed) << report.message;
  WriteBytes("job.conf", "plugin: '" + plugin.string() + "'\n" + ToyJobText(R"(
    layer { name: "gate" user_type: "gated" }
    layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { name: "loss" type: kSoftmaxLoss })"));
  for (const std::string precision : {"kFP32", "kFP16"}) {
    const Job job = Job::FromFile("job.conf", {"precision=" + precision, "train_steps=200"});
    EXPECT_GT(TrainHere(job).scores.at(Phase::kTest).values.at("accuracy"), 0.7) << precision;
  }
  EXPECT_THAT(Lamina("check job.conf").out, Not(HasSubstr("on the host")));
}

TEST_P(PublicOps, MistakesNameTheOpAndTheCause) {
  const Blob x = New({{2, 3}});
  const Blob y = New({{3, 2}});
  const auto refuses = [](const std::function<void()>& call, auto... words) {
    EXPECT_THAT(ErrorOf(call), Mentions(words...));
  };
  refuses([&] { ops::MatMul(x, x, y); }, "MatMul", "[2, 3] times [2, 3] does not give [3, 2]");
  refuses(
      [&] {
        ops::MatMul(New({{4, 2, 3}}), y, New({{5, 2, 2}}));
      },
      "A is [4, 2, 3]", "batch axes");
  refuses(
      [&] {
        ops::Gemm({2, 2, 4}, x, y, New({{2, 2}}));
      },
      "Gemm: A is [2, 3]", "reaches 8 elements");
  refuses(
      [&] {
        ops::Gemm({.m = 2, .n = 2, .k = 3, .lda = 2}, x, y, New({{2, 2}}));
      },
      "leading dimension of A");
  refuses([&] { ops::Gemm({.m = 2, .n = 2, .k = 1, .batch = 2, .stride_c = 1}, x, y, New({{9}})); },
          "overlap");
  refuses(
      [&] {
        ops::Gemm({.m = 2, .n = 2, .k = 1, .ldc = 3}, x, y, New({{9}}), {.bias = New({{2}})});
      },
      "no gaps");
  refuses([&] { ops::Gemm({-1, 2, 2}, x, y, y); }, "negative");
  refuses([&] { ops::Apply(ops::Binary::kAdd, x, y, x); }, "Apply",
          "[3, 2] does not broadcast to [2, 3]");
  refuses([&] { ops::Apply(ops::Unary::kExp, x.As(DType::kFloat64), x); }, "fp64", "must be fp32");
  refuses([&] { ops::Reduce(ops::Reduction::kSum, x, New({{2}})); }, "Reduce",
          "[2] does not broadcast");
  refuses([&] { ops::Permute(x, {0, 0}, y); }, "Permute", "each axis of [2, 3] once");
  refuses([&] { ops::LayerNormBuffer(x.spec(), {2}); }, "end in the weight's shape");
  refuses([&] { ops::LayerNorm(x, New({{3}}), New({{3}}), 1e-5, y, x); }, "LayerNorm: the buffer");
  refuses(
      [&] {
        ops::ConvolutionShape({1, 3, 8, 8}, {4, 2, 3, 3}, {});
      },
      "[1, 3, 8, 8]", "[4, 2, 3, 3]");
  refuses([&] { ops::ConvolutionShape({1, 3, 2, 2}, {4, 3, 3, 3}, {}); }, "kernel spans 3x3");
}

}  // namespace
}  // namespace lamina::test

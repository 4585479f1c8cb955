#include "layers/neuron/inner_product.h"

#include <cmath>
#include <limits>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/neuron/activation.h"
#include "runtime/step_record.h"

namespace lamina {

void InnerProductLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(adds_residual_ ? 2 : 1);
  if (adds_residual_) net.DeclarePassedGradient(1);
  on_gpu_ = net.device().kind() == DeviceKind::kGpu;
  const Shape& x = FeatureShape(net, 0);
  if (!conf.has_innerproduct_conf()) Fail("it needs innerproduct_conf {{ num_output: N }}");
  const int asked = conf.innerproduct_conf().axis();
  const int axis = asked == 1 ? 1 : ResolveRowAxis(x, asked, "axis");
  const int64_t rows = x.Count(0, axis);
  const int64_t in = x.Count(axis, x.rank());
  const int64_t out = conf.innerproduct_conf().num_output();
  if (out < 1) {
    Fail("num_output is {}, so the output would be [{}, {}]; it must be at least 1", out, rows,
         out);
  }
  if (std::max(in, rows) > std::numeric_limits<int32_t>::max())
    Fail("it takes at most 2^31 - 1 rows, of as many values");
  transpose_ = conf.innerproduct_conf().transpose();
  has_bias_ = conf.innerproduct_conf().bias_term();
  output_gemm_ = {rows, out, in, false, !transpose_};
  source_gemm_ = {rows, in, out, false, transpose_};
  weight_gemm_ = {transpose_ ? in : out, transpose_ ? out : in, rows, true, false};
  math_ = GemmMathFor(net, output_gemm_);

  const auto init = DefaultInit::Uniform(1 / std::sqrt(static_cast<double>(in)));
  net.AddParam("weight", {weight_gemm_.m, weight_gemm_.n}, init);
  if (has_bias_) net.AddParam("bias", {out}, init);
  std::vector<int64_t> dims(x.dims().begin(), x.dims().begin() + axis);
  dims.push_back(out);
  net.AddOutput(Shape(dims));
  if (activates() && net.phase() == Phase::kTrain) net.AddScratch({{rows, out}, net.dtype()});
  if (!activates()) net.Declare(Trait::kSeparableGradient);
  net.GradientReads(activates() ? Reads::kSourcesAndOutputs : Reads::kSources);
}

void InnerProductLayer::ComputeFeature(Phase phase, const Pass& pass) {
  // A prediction must pass a NaN on. In training, the update's non-finite check finds it.
  RunOp(GemmOp{.shape = output_gemm_,
               .a = pass.source(0),
               .b = pass.param(0),
               .c = pass.output(0),
               .math = math_,
               .bias = has_bias_ ? pass.param(1) : NoBlob(),
               .activation = activation_,
               .relu_may_drop_nan = phase == Phase::kTrain,
               .addend = adds_residual_ ? pass.source(1) : NoBlob()});
}

void InnerProductLayer::ComputeGradient(const Pass& pass) {
  const Blob& dy = pass.output_grad(0);
  if (has_bias_ && pass.wants_param_grad(1)) {
    RunOp(BiasGradientOp{activation_, activates() ? pass.output(0) : dy, dy, dz(pass),
                         pass.param_grad(1)});
  } else if (activates()) {
    RunOp(ActivationGradientOp{activation_, pass.output(0), dy, dz(pass)});
  }
  if (pass.wants_source_grad(0)) {
    RunOp(
        GemmOp{.shape = source_gemm_,
               .a = dz(pass),
               .b = pass.param(0),
               .c = pass.source_grad(0),
               .math = math_,
               .beta = accumulation_ == Accumulation::kInPlace ? 1.0 : 0.0,
               .addend = accumulation_ == Accumulation::kApart ? EarlierGradient(pass) : NoBlob()});
  }
  if (adds_residual_ && pass.wants_source_grad(1)) pass.source_grad(1).CopyFrom(dy);
  if (!pass.wants_param_grad(0)) return;
  RunOp(GemmOp{.shape = weight_gemm_,
               .a = transpose_ ? pass.source(0) : dz(pass),
               .b = transpose_ ? dz(pass) : pass.source(0),
               .c = pass.param_grad(0),
               .math = math_,
               .beta = fuses_sgd_ ? 1.0 : 0.0,
               .device_scalars = fuses_sgd_ ? &RecordOf(*pass.step()).minus_rate : nullptr});
}

bool InnerProductLayer::AddSourceGradient(bool in_place) {
  if (!in_place && !on_gpu_) return false;  // A CPU's GEMM would add it in a second pass.
  accumulation_ = in_place ? Accumulation::kInPlace : Accumulation::kApart;
  return true;
}

std::unique_ptr<Layer> InnerProductLayer::WithResidual() const {
  auto fused = std::make_unique<InnerProductLayer>();
  fused->adds_residual_ = true;
  return fused;
}

Exportable::Values InnerProductLayer::Export(GraphBuilder& graph, const Context& layer) const {
  Values operands = layer.WithParams(graph, layer.sources[0]);
  if (layer.in().rank() != 2)
    operands[0] = graph.Op("Reshape", {operands[0], graph.List({-1, output_gemm_.k})});
  const Value y = graph.Op("Gemm", operands, {{"transB", int64_t{transpose_ ? 0 : 1}}});
  Ints dims = layer.out().dims();
  dims[0] = -1;
  return {dims.size() == 2 ? y : graph.Op("Reshape", {y, graph.List(dims)})};
}

Lowerable::Lowered InnerProductLayer::Lower(Builder& net, const Operands& layer) const {
  if (transpose_ || output_gemm_.m != net.batch()) return std::nullopt;
  return One(net.InnerProduct(layer.sources[0], layer.params[0],
                              has_bias_ ? std::optional(layer.params[1]) : std::nullopt));
}

namespace {

// The activation after an inner product becomes its GEMM's epilogue.
class InnerProductActivationFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    const auto* next = chain.At<ActivationLayer>(1);
    if (chain.At<InnerProductLayer>(0) == nullptr || next == nullptr ||
        next->activation().gradient_reads_input())
      return {};
    auto fused = std::make_unique<InnerProductLayer>();
    fused->Absorb(next->activation());
    return {2, std::move(fused)};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<InnerProductLayer>(
      registry, "kInnerProduct",
      {.summary = "A fully connected layer: each row, flattened, times a weight, plus a bias",
       .settings = {"innerproduct_conf"}});
  AddForEveryDevice<InnerProductActivationFusion>(registry, "fuse_activation", {});
}

}  // namespace lamina

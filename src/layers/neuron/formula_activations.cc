// The element-wise layers that are formulas.
#include "lamina/job.pb.h"
#include "layers/formula/formula_layer.h"
#include "layers/neuron/dropout.h"
#include "ops/gelu_tanh.h"

namespace lamina {
namespace {

// x is set to 0 where the exponential is not used, because an overflow there would make the
// gradient NaN.
Formula Elu(double alpha, double scale) {
  return {"scale * where(x > 0, x, alpha * expm1(where(x > 0, 0, x)))",
          {"x"},
          {{"alpha", alpha}, {"scale", scale}}};
}

class SiluLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto&, SetupContext&) const override { return {"silu(x)"}; }
};

class MishLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto&, SetupContext&) const override {
    return {"x * tanh(softplus(x))"};
  }
};

class EluLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto& conf, SetupContext&) const override {
    return Elu(conf.elu_conf().alpha(), 1);
  }
};

class SeluLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto&, SetupContext&) const override {
    return Elu(1.6732632423543772, 1.0507009873554805);
  }
};

class HardSwishLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto&, SetupContext&) const override {
    return {"where(x <= -3, 0, where(x >= 3, x, x * (x + 3) * (1 / 6)))"};
  }
};

// A transformer spends much of its time here, so on its own it runs a kernel in place of the
// formula.
class GeluTanhLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto&, SetupContext&) const override {
    return {"x * sigmoid(x * (linear + cubic * (x * x)))",
            {"x"},
            {{"linear", GeluTanhOp::kLinear}, {"cubic", GeluTanhOp::kCubic}}};
  }
  void Setup(const LayerProto& conf, SetupContext& net) override {
    FormulaBased::Setup(conf, net);
    // The formula also takes sources of other types.
    has_kernel_ = net.source(0).dtype == net.dtype();
  }
  void ComputeFeature(Phase phase, const Pass& pass) override {
    has_kernel_ ? RunOp(GeluTanhOp{pass.source(0), NoBlob(), pass.output(0)})
                : FormulaBased::ComputeFeature(phase, pass);
  }
  void ComputeGradient(const Pass& pass) override {
    has_kernel_ ? RunOp(GeluTanhOp{pass.source(0), pass.output_grad(0), pass.source_grad(0)})
                : FormulaBased::ComputeGradient(pass);
  }

  bool has_kernel_ = false;
};

class PreluLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    const Shape row = net.source(0).shape.Row();
    std::vector<int64_t> view(row.rank(), 1);
    if (conf.prelu_conf().per_channel() && row.rank() > 0) view[0] = row[0];
    return {.expression = "where(x > 0, x, weight * x)",
            .params = {{"weight", {Shape(view).size()}, conf.prelu_conf().initial(), Shape(view)}}};
  }
};

class ScaleLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto& conf, SetupContext&) const override {
    const ScaleProto& own = conf.scale_conf();
    return {"factor * x + shift", {"x"}, {{"factor", own.factor()}, {"shift", own.shift()}}};
  }
};

class StochasticDepthLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    const double ratio = conf.dropout_conf().dropout_ratio();
    if (net.phase() != Phase::kTrain || ratio == 0) return {"x"};
    return DropoutFormula(ratio, {net.random(), {}});
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<SiluLayer>(registry, "kSiLU", {.summary = "x * sigmoid(x), also called Swish"});
  AddForEveryDevice<MishLayer>(registry, "kMish", {.summary = "x * tanh(softplus(x))"});
  AddForEveryDevice<EluLayer>(
      registry, "kELU",
      {.summary = "x, or alpha * (exp(x) - 1) below zero", .settings = {"elu_conf"}});
  AddForEveryDevice<SeluLayer>(registry, "kSELU",
                               {.summary = "The scaled ELU of self-normalising nets"});
  AddForEveryDevice<HardSwishLayer>(registry, "kHardSwish",
                                    {.summary = "x * clamp(x + 3, 0, 6) / 6"});
  AddForEveryDevice<GeluTanhLayer>(registry, "kGELUTanh",
                                   {.summary = "GELU by its tanh approximation, as in GPT-2"});
  AddForEveryDevice<PreluLayer>(
      registry, "kPReLU",
      {.summary = "x, or a learned slope times x below zero", .settings = {"prelu_conf"}});
  AddForEveryDevice<ScaleLayer>(
      registry, "kScale",
      {.summary = "factor * x + shift, with fixed numbers", .settings = {"scale_conf"}});
  AddForEveryDevice<StochasticDepthLayer>(
      registry, "kStochasticDepth",
      {.summary = "Zeroes whole rows at random in training, and scales up the rest (DropPath)",
       .settings = {"dropout_conf"}});
}

}  // namespace lamina

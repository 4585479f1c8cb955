#include "layers/neuron/activation.h"

#include <array>
#include <numbers>
#include "job/schema.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

Activation ActivationOf(const LayerProto& conf) {
  using Kind = Activation::Kind;
  const std::string type = TypeOf(conf);
  if (type.ends_with("Activation")) {
    switch (conf.activation_conf().type()) {
      case RELU:
        return {Kind::kRelu};
      case SIGMOID:
        return {Kind::kSigmoid};
      case TANH:
        return {Kind::kTanh};
      case STANH:
        return {Kind::kScaledTanh};
    }
  }
  if (type == "kSigmoid") return {Kind::kSigmoid};
  if (type == "kTanh") return {Kind::kTanh};
  if (type == "kSTanh") return {Kind::kScaledTanh};
  if (type == "kGELU") return {Kind::kGelu};
  if (type == "kSoftReLU") {
    const SoftReLUProto& own = conf.softrelu_conf();
    return {own.gradient_from_output() ? Kind::kSoftReluByOutput : Kind::kSoftRelu,
            own.threshold()};
  }
  const double slope = conf.relu_conf().negative_slope();
  return {slope == 0 ? Kind::kRelu : Kind::kLeakyRelu, slope};
}

// Empty for the one whose gradient is not its derivative.
const char* ExpressionOf(Activation::Kind kind) {
  using Kind = Activation::Kind;
  switch (kind) {
    case Kind::kIdentity:
      return "x";
    case Kind::kRelu:
      return "relu(x)";
    case Kind::kLeakyRelu:
      return "where(x > 0, x, parameter * x)";
    case Kind::kSigmoid:
      return "sigmoid(x)";
    case Kind::kTanh:
      return "tanh(x)";
    case Kind::kScaledTanh:
      return "height * tanh(slope * x)";
    case Kind::kSoftRelu:
      return "softplus(where(abs(x) > parameter, sign(x) * parameter, x))";
    case Kind::kGelu:
      return "gelu(x)";
    case Kind::kSoftReluByOutput:
      break;
  }
  return "";
}

}  // namespace

void ActivationLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(1);
  activation_ = ActivationOf(conf);
  formula_ = {ExpressionOf(activation_.kind),
              {"x"},
              {{"parameter", activation_.parameter},
               {"height", kScaledTanhHeight},
               {"slope", kScaledTanhSlope}}};
  net.KeepLayout();
  net.AddOutput(FeatureShape(net, 0));
  net.GradientReads(activation_.gradient_reads_input() ? Reads::kSources : Reads::kOutputs);
}

ActivationLayer::Gives ActivationLayer::OutputWith(const LayerProto& conf) const {
  return ActivationOf(conf).kind == Activation::Kind::kSigmoid ? Gives::kSigmoid : Gives::kScores;
}

void ActivationLayer::ComputeFeature(Phase, const Pass& pass) {
  RunOp(ActivationOp{activation_, pass.source(0), pass.output(0)});
}

void ActivationLayer::ComputeGradient(const Pass& pass) {
  const Blob& kept = activation_.gradient_reads_input() ? pass.source(0) : pass.output(0);
  RunOp(ActivationGradientOp{activation_, kept, pass.output_grad(0), pass.source_grad(0)});
}

Exportable::Values ActivationLayer::Export(GraphBuilder& graph, const Context& layer) const {
  const Value& x = layer.sources[0];
  const auto times = [&](const Value& value, double factor) {
    return graph.Op("Mul", {value, graph.Float(factor)});
  };
  using Kind = Activation::Kind;
  switch (activation_.kind) {
    case Kind::kRelu:
      return {graph.Op("Relu", {x})};
    case Kind::kLeakyRelu:
      return {graph.Op("LeakyRelu", {x}, {{"alpha", activation_.parameter}})};
    case Kind::kSigmoid:
      return {graph.Op("Sigmoid", {x})};
    case Kind::kTanh:
      return {graph.Op("Tanh", {x})};
    case Kind::kScaledTanh:
      return {times(graph.Op("Tanh", {times(x, kScaledTanhSlope)}), kScaledTanhHeight)};
    case Kind::kGelu:
      return {graph.Op(
          "Mul",
          {times(x, 0.5), graph.Op("Add", {graph.Op("Erf", {times(x, 1 / std::numbers::sqrt2)}),
                                           graph.Float(1)})})};
    case Kind::kSoftRelu:
    case Kind::kSoftReluByOutput:
      return {graph.Op("Softplus", {graph.Op("Clip", {x, graph.Float(-activation_.parameter),
                                                      graph.Float(activation_.parameter)})})};
    case Kind::kIdentity:
      break;
  }
  return {x};
}

LAMINA_REGISTER(registry) {
  const auto add = AddForEveryDevice<ActivationLayer>;
  add(registry, "kReLU",
      {.summary = "x, or negative_slope * x below zero", .settings = {"relu_conf"}});
  add(registry, "kSoftReLU",
      {.summary = "ln(1 + exp(x)), with x clipped to a threshold", .settings = {"softrelu_conf"}});
  add(registry, "kActivation",
      {.summary = "ReLU, sigmoid, tanh or STanh, as its settings say",
       .settings = {"activation_conf"}});
  AddCudnnType<ActivationLayer>(
      registry, "kCudnnActivation",
      {.summary = "The same as kActivation; on a GPU, by cuDNN", .settings = {"activation_conf"}});
  add(registry, "kSigmoid", {.summary = "1 / (1 + exp(-x))"});
  add(registry, "kTanh", {.summary = "tanh(x)"});
  add(registry, "kSTanh", {.summary = "1.7159047 * tanh(0.66666667 * x)"});
  add(registry, "kGELU", {.summary = "x times the normal distribution function of x"});
}

}  // namespace lamina

#include "layers/neuron/dropout.h"

#include "lamina/job.pb.h"
#include "ops/dropout.h"

namespace lamina {

Formula DropoutFormula(double ratio, const Formula::Draws& draws) {
  return {.expression = "x * where(uniform < ratio, 0, scale)",
          .numbers = {{"ratio", static_cast<float>(ratio)}, {"scale", 1 / (1 - ratio)}},
          .draws = draws};
}

void DropoutLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(adds_residual_ ? 2 : 1);
  if (adds_residual_) net.DeclarePassedGradient(1);
  net.KeepLayout();
  ratio_ = conf.dropout_conf().dropout_ratio();
  random_ = net.random();
  formula_ = DropoutFormula(ratio_, {random_, net.source(0).shape.Row()});
  if (net.phase() == Phase::kTrain && ratio_ > 0) {
    net.AddOutput(FeatureShape(net, 0));
  } else {
    net.AddView(0, FeatureShape(net, 0));
  }
  net.GradientReads(Reads::kNothing);
}

void DropoutLayer::ComputeFeature(Phase, const Pass& pass) {
  RunOp(DropoutOp{random_, pass.step(), ratio_, pass.source(0), pass.output(0),
                  adds_residual_ ? pass.source(1) : NoBlob()});
}

void DropoutLayer::ComputeGradient(const Pass& pass) {
  RunOp(DropoutOp{random_, pass.step(), ratio_, pass.output_grad(0), pass.source_grad(0)});
  if (adds_residual_ && pass.wants_source_grad(1))
    pass.source_grad(1).CopyFrom(pass.output_grad(0));
}

std::unique_ptr<Layer> DropoutLayer::WithResidual() const {
  auto fused = std::make_unique<DropoutLayer>();
  fused->adds_residual_ = true;
  return fused;
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<DropoutLayer>(
      registry, "kDropout",
      {.summary = "Zeroes elements at random in training, and scales up the rest",
       .settings = {"dropout_conf"}});
}

}  // namespace lamina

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
  net.ExpectSources(1);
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

void DropoutLayer::Drop(const Pass& pass, const Blob& from, const Blob& to) const {
  RunOp(DropoutOp{random_, pass.step(), ratio_, from, to});
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<DropoutLayer>(
      registry, "kDropout",
      {.summary = "Zeroes elements at random in training, and scales up the rest",
       .settings = {"dropout_conf"}});
}

}  // namespace lamina

#include "layers/neuron/dropout.h"

#include "lamina/job.pb.h"
#include "ops/dropout.h"

namespace lamina {

void DropoutLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(1);
  net.KeepLayout();
  ratio_ = conf.dropout_conf().dropout_ratio();
  random_ = net.random();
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

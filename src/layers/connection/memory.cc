// A pair of layers that carry a value from one step to the next, through a param that they share.
// kRecall outputs the value, and its source only gives it a place in the net. No gradient goes
// through either layer.
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

class RecallLayer : public FullPrecision<ConnectionLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const auto& dims = conf.batch_conf().shape();
    if (dims.empty() || dims[0] != net.source(0).shape[0])
      Fail("it needs batch_conf with a shape of as many rows as the batch");
    const Shape shape(std::vector<int64_t>(dims.begin(), dims.end()));
    net.AddState("state", shape, 0);
    net.Declare(Trait::kKeepsRowState);
    net.AddOutput(shape);
    net.GradientReads(Reads::kNothing);
  }
  void ComputeFeature(Phase, const Pass& pass) override { pass.output(0).CopyFrom(pass.param(0)); }
  void ComputeGradient(const Pass& pass) override {
    if (pass.wants_source_grad(0)) pass.source_grad(0).Zero();
  }
};

class RememberLayer : public FullPrecision<OutputLayer> {
 public:
  void Setup(const LayerProto&, SetupContext& net) override {
    net.ExpectSources(1);
    net.AddState("state", FeatureShape(net, 0), 0);
  }
  void ComputeFeature(Phase, const Pass& pass) override { pass.param(0).CopyFrom(pass.source(0)); }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<RecallLayer>(
      registry, "kRecall",
      {.summary = "Gives what a kRemember stored at the step before", .settings = {"batch_conf"}});
  AddForEveryDevice<RememberLayer>(
      registry, "kRemember",
      {.summary = "Stores its source in a kRecall's param, named by share_from"});
}

}  // namespace lamina

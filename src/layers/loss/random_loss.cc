// loss = sum(x u) and dx = u, with u drawn anew at each step, uniform in [0, 1). It is for trying a
// net out, and reads only its first source.
#include "layers/built_in.h"
#include "ops/sampling.h"

namespace lamina {
namespace {

class RandomLossLayer : public FullPrecision<LossLayer> {
 public:
  void Setup(const LayerProto&, SetupContext& net) override {
    FeatureShape(net, 0);
    random_ = net.random();
    net.AddMetric("loss");
    net.GradientReads(Reads::kNothing);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(RandomLossOp{random_, pass.step(), pass.source(0), pass.metric(0)});
  }

  void ComputeGradient(const Pass& pass) override {
    RunOp(RandomLossGradientOp{random_, pass.step(), pass.source_grad(0)});
    for (int i = 1; i < pass.num_sources(); ++i) {
      if (pass.wants_source_grad(i)) pass.source_grad(i).Zero();
    }
  }

 private:
  Random random_{0};
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<RandomLossLayer>(registry, "kRandomLoss",
                                     {.summary = "Sends a random gradient back"});
}

}  // namespace lamina

// y = x1 + x2 + ..., for two or more sources of one shape. Each gets dy as its gradient.
#include "core/fail.h"
#include "core/operators.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

class AddLayer : public Floating<ConnectionLayer> {
 public:
  void Setup(const LayerProto&, SetupContext& net) override {
    if (net.num_sources() < 2) Fail("it adds two or more sources; name them in srclayers");
    for (int i = 1; i < net.num_sources(); ++i) {
      if (FeatureShape(net, i) != FeatureShape(net, 0)) Fail("its sources must have one shape");
    }
    KeepLayout(net);
    net.AddOutput(FeatureShape(net, 0));
    net.GradientReads(Reads::kNothing);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    for (int i = 1; i < pass.num_sources(); ++i) {
      OperatorsOf(pass.device())
          .Add(i == 1 ? pass.source(0) : pass.output(0), pass.source(i), pass.output(0));
    }
  }

  void ComputeGradient(const Pass& pass) override {
    for (int i = 0; i < pass.num_sources(); ++i) {
      if (pass.wants_source_grad(i)) pass.source_grad(i).CopyFrom(pass.output_grad(0));
    }
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<AddLayer>(registry, "kAdd",
                              {.summary = "Adds two or more sources of one shape"});
}

}  // namespace lamina

// A layer that passes its source on, and counts how often the host runs its backward pass. In a
// step that is captured, that is far less often than there are steps.
#include "count_call.h"
#include "lamina/ops.h"
#include "lamina/plugin.h"

namespace lamina {
namespace {

class ProbeLayer : public NeuronLayer {
 public:
  bool Supports(DType dtype) const override { return IsFloating(dtype); }

  void Setup(const LayerProto&, SetupContext& net) override { net.AddOutput(net.source(0).shape); }
  void ComputeFeature(Phase, const Pass& pass) override {
    ops::Apply(ops::Unary::kCopy, pass.source(0), pass.output(0));
  }
  void ComputeGradient(const Pass& pass) override {
    CountCall("probe");
    ops::Apply(ops::Unary::kCopy, pass.output_grad(0), pass.source_grad(0));
  }
};

}  // namespace

LAMINA_REGISTER(registry) { AddForEveryDevice<ProbeLayer>(registry, "probe"); }

}  // namespace lamina

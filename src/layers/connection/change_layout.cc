#include "layers/connection/change_layout.h"

#include "ops/copy.h"

namespace lamina {

void ChangeLayoutLayer::Setup(const LayerProto&, SetupContext& net) {
  const Shape& x = net.source(0).shape;
  const Layout given = net.KeepLayout();
  const bool planar = given == Layout::kPlanar;
  net.UseLayouts(given, planar ? Layout::kChannelsLast : Layout::kPlanar);
  rows_ = planar ? x[1] : x.Count(2, x.rank());
  columns_ = x.row_size() / rows_;
  net.AddOutput(x);
  net.GradientReads(Reads::kNothing);
}

void ChangeLayoutLayer::ComputeFeature(Phase, const Pass& pass) {
  RunOp(TransposeOp{pass.source(0), rows_, columns_, pass.output(0)});
}

void ChangeLayoutLayer::ComputeGradient(const Pass& pass) {
  RunOp(TransposeOp{pass.output_grad(0), columns_, rows_, pass.source_grad(0)});
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<ChangeLayoutLayer>(registry, ChangeLayoutLayer::kType, {});
}

}  // namespace lamina

// The same tensor in the other layout. The planner puts it between layers that differ in theirs.
#pragma once

#include "layers/built_in.h"

namespace lamina {

class ChangeLayoutLayer : public Floating<ConnectionLayer>, public Exportable {
 public:
  static constexpr const char* kType = "(layout)";

  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  // An exported graph has one layout.
  Values Export(GraphBuilder&, const Context& layer) const override { return layer.sources; }

 private:
  int64_t rows_ = 0;  // The rows of one source image, as it is stored.
  int64_t columns_ = 0;
};

}  // namespace lamina

// y = exp(x) / sum(exp(x)), and dx = y (dy - sum(dy y)). The sum is over the whole row, which is
// flattened, or along `axis`, which keeps the shape.
#pragma once

#include "core/operators.h"
#include "layers/built_in.h"

namespace lamina {

class SoftmaxLayer : public Real<NeuronLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;

 protected:
  SoftmaxTask task_;
};

}  // namespace lamina

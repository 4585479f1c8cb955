// Learned positions: y[t] = x[t] + weight[offset + t].
#pragma once

#include "layers/built_in.h"

namespace lamina {

class PositionsLayer : public Floating<NeuronLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;

 private:
  int64_t offset_ = 0, steps_ = 0;
};

}  // namespace lamina

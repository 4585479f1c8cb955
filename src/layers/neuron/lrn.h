// Local response normalisation across channels:
//   y = x (knorm + alpha / n * the sum of x^2 over the n channels around this one)^-beta
#pragma once

#include "layers/built_in.h"
#include "ops/lrn.h"

namespace lamina {

class LrnLayer : public Floating<NeuronLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;

 protected:
  LrnTask task_;
};

}  // namespace lamina

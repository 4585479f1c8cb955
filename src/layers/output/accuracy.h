// Reports the share of rows whose label is among the k best scores.
#pragma once

#include "layers/built_in.h"

namespace lamina {

class AccuracyLayer : public Floating<OutputLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;

 protected:
  int top_k_ = 1;
};

}  // namespace lamina

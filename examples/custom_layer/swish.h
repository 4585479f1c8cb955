// y = x sigmoid(beta x), with a learned beta for each feature.
#pragma once

#include "lamina/plugin.h"

class SwishLayer : public lamina::NeuronLayer {
 public:
  void Setup(const lamina::LayerProto& conf, lamina::SetupContext& net) override;
  void ComputeFeature(lamina::Phase phase, const lamina::Pass& pass) override;
  void ComputeGradient(const lamina::Pass& pass) override;
};

// The mean squared error over all elements, as PyTorch's mse_loss.
//   loss = scale * mean((x - t)^2)      dx = -dt = 2 scale (x - t) / elements
// kEuclideanLoss is SINGA's: loss = sum((x - t)^2) / rows, dx = (x - t) / rows, and t gets none.
#pragma once

#include "layers/built_in.h"

namespace lamina {

class MseLossLayer : public FullPrecision<LossLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) final;

 protected:
  static constexpr int kLoss = 0;  // Its metrics.
  static constexpr int kSquaredError = 1;

  // into = factor * (x - t) / the number of real elements, and 0 in the padding.
  virtual void ScaledDifference(const Pass& pass, double factor, const Blob& into);

  double scale_ = 1;

 private:
  bool euclidean_ = false;
};

}  // namespace lamina

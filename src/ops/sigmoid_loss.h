// These count only the real rows of a batch, and take fp32 or fp64. Targets are int32, or like x.
#pragma once

#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

// The cross-entropy of sigmoid(x), and how often x > 0 agrees with target > 0.5.
struct SigmoidLossOp {
  static constexpr const char* kName = "sigmoid_loss";

  const Blob& x;
  const Blob& targets;
  double scale;
  const StepInfo* step;
  Metric* loss;
  Metric* accuracy;

  const Blob& key() const { return x; }
};

struct SigmoidLossGradientOp {
  static constexpr const char* kName = "sigmoid_loss_gradient";

  const Blob& x;
  const Blob& targets;
  double scale;
  const StepInfo* step;
  const Blob& dx;
  const Blob& targets_grad;  // It may be empty.

  const Blob& key() const { return dx; }
};

}  // namespace lamina

// These count only the real rows of a batch, and take fp32 or fp64.
#pragma once

#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

// Adds each (x - target)^2 to `squares`, and `scale` times that to `loss`.
struct SquaredErrorOp {
  static constexpr const char* kName = "squared_error";

  const Blob& x;
  const Blob& targets;
  double scale;
  const StepInfo* step;
  Metric* loss;
  Metric* squares;

  const Blob& key() const { return x; }
};

// dx = factor * (x - target) / the number of real elements, and 0 in the padding.
struct SquaredErrorGradientOp {
  static constexpr const char* kName = "squared_error_gradient";

  const Blob& x;
  const Blob& targets;
  double factor;
  const StepInfo* step;
  const Blob& dx;

  const Blob& key() const { return dx; }
};

}  // namespace lamina

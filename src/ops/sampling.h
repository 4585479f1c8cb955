// Ops of the RBM and of the random loss, in fp32 or fp64. Each forks its `random` by the step.
#pragma once

#include "lamina/random.h"
#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

// Draws 1 with the chance p and else 0, or if `gaussian`, p plus standard normal noise.
struct SampleOp {
  static constexpr const char* kName = "sample";

  Random random;
  const StepInfo* step;
  bool gaussian;
  const Blob& p;
  const Blob& drawn;

  const Blob& key() const { return p; }
};

// `both` is [2, rows, width]. It becomes -data and model, divided by the number of real rows, and 0
// in the padding.
struct ContrastOp {
  static constexpr const char* kName = "contrast";

  const Blob& data;
  const Blob& model;
  const StepInfo* step;
  const Blob& both;

  const Blob& key() const { return both; }
};

// Adds the real rows' sums of (a - b)^2.
struct SquaredDistanceOp {
  static constexpr const char* kName = "squared_distance";

  const Blob& a;
  const Blob& b;
  const StepInfo* step;
  Metric* metric;

  const Blob& key() const { return a; }
};

// Adds the sum of x u as one step's loss, where u is uniform in [0, 1), and 0 in the padding.
struct RandomLossOp {
  static constexpr const char* kName = "random_loss";

  Random random;
  const StepInfo* step;
  const Blob& x;
  Metric* loss;

  const Blob& key() const { return x; }
};

struct RandomLossGradientOp {
  static constexpr const char* kName = "random_loss_gradient";

  Random random;
  const StepInfo* step;
  const Blob& dx;

  const Blob& key() const { return dx; }
};

}  // namespace lamina

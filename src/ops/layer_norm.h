#pragma once

#include "ops/kernel.h"

namespace lamina {

// y = (x - mean) / deviation * weight + bias, over each row of [rows, width].
struct LayerNormTask {
  double epsilon = 0;
  Blob x, weight;
  Blob statistics;  // [rows, 2]
  Blob bias{}, y{};
  Blob dy{}, dx{};
  Blob addend{};  // If it is given, it is added to dx. It may be dx itself, and so may dy.
  Blob weight_grad{}, bias_grad{};
};

struct LayerNormOp {
  static constexpr const char* kName = "layer_norm";

  const LayerNormTask& task;

  const Blob& key() const { return task.x; }
};

// For x.
struct LayerNormGradientOp {
  static constexpr const char* kName = "layer_norm_gradient";

  const LayerNormTask& task;

  const Blob& key() const { return task.x; }
};

// For the weight and the bias.
struct LayerNormParamGradientOp {
  static constexpr const char* kName = "layer_norm_param_gradient";

  const LayerNormTask& task;

  const Blob& key() const { return task.x; }
};

}  // namespace lamina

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
  Blob products{};  // In the master dtype. It receives dy times the normalised x, whose
                    // rows add up to the weight's gradient.
};

struct LayerNormOp {
  static constexpr const char* kName = "layer_norm";

  const LayerNormTask& task;

  const Blob& key() const { return task.x; }
};

struct LayerNormGradientOp {
  static constexpr const char* kName = "layer_norm_gradient";

  const LayerNormTask& task;

  const Blob& key() const { return task.x; }
};

}  // namespace lamina

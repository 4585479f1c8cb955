// Pooling of images whose channels are stored last.
#pragma once

#include "ops/kernel.h"
#include "ops/window.h"

namespace lamina {

struct PoolingTask {
  Window window;
  bool average = false;
  bool count_padding = false;

  LAMINA_HOST_DEVICE int64_t Counted(int64_t row, int64_t column) const {
    return window.y.Counted(row, count_padding) * window.x.Counted(column, count_padding);
  }
};

struct PoolingOp {
  static constexpr const char* kName = "pooling";

  const PoolingTask& task;
  const Blob& x;
  const Blob& y;
  const Blob& argmax;  // Like y, in int32: the pixel that each maximum came from. It may be empty.

  const Blob& key() const { return y; }
};

struct PoolingGradientOp {
  static constexpr const char* kName = "pooling_gradient";

  const PoolingTask& task;
  const Blob& dy;
  const Blob& argmax;
  const Blob& dx;

  const Blob& key() const { return dx; }
};

}  // namespace lamina

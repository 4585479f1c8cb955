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

// An argmax is like y, and says where each maximum came from. In int32 it holds the pixel of the
// image, and in bytes the tap of the window.
inline bool HoldsPixels(const Blob& argmax) {
  return !argmax.empty() && argmax.dtype() == DType::kInt32;
}

struct PoolingOp {
  static constexpr const char* kName = "pooling";

  const PoolingTask& task;
  const Blob& x;
  const Blob& y;
  const Blob& argmax;  // It may be empty.

  const Blob& key() const { return y; }
};

struct PoolingGradientOp {
  static constexpr const char* kName = "pooling_gradient";

  const PoolingTask& task;
  const Blob& dy;
  const Blob& argmax;
  const Blob& dx;
  const Blob& earlier = NoBlob();  // If it is there, it is added to dx. It may be dx itself.

  const Blob& key() const { return dx; }
};

}  // namespace lamina

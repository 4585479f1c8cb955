#pragma once

#include "ops/kernel.h"

namespace lamina {

// A softmax or log-softmax along the middle axis of a tensor seen as [outer, length, inner].
struct SoftmaxTask {
  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 1;
  bool log = false;
};

inline SoftmaxTask SoftmaxAlong(const Shape& shape, int resolved_axis, bool log) {
  return {shape.Count(0, resolved_axis), shape[resolved_axis],
          shape.Count(resolved_axis + 1, shape.rank()), log};
}

struct SoftmaxOp {
  static constexpr const char* kName = "softmax";

  SoftmaxTask task;
  const Blob& x;
  const Blob& y;

  const Blob& key() const { return y; }
};

struct SoftmaxGradientOp {
  static constexpr const char* kName = "softmax_gradient";

  SoftmaxTask task;
  const Blob& y;
  const Blob& dy;
  const Blob& dx;

  const Blob& key() const { return dx; }
};

}  // namespace lamina

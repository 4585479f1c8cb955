// Resizing, padding, selecting and adaptive pooling all make each pixel from a few others, by one
// rule along each axis. The gradient is the same op with the transposed rules.
#pragma once

#include "ops/kernel.h"

namespace lamina {

// A sparse matrix of [out, in] positions, in compressed rows (CSR).
struct AxisTaps {
  int64_t in = 1;
  Blob starts{};     // out + 1 of int32.
  Blob positions{};  // In int32.
  Blob weights{};    // Of the master dtype.

  int64_t out() const { return starts.size() - 1; }
};

// `from` is [outer, y.in, x.in, inner], and `to` is [outer, y.out, x.out, inner].
struct ResampleOp {
  static constexpr const char* kName = "resample";

  enum class Mode {
    kWeightedSum,
    kMax,          // It writes the pixel of the first maximum into `argmax`, which is like `to`.
    kMaxGradient,  // It adds the taps whose `argmax`, which is like `from`, is this pixel.
  };

  Mode mode;
  AxisTaps y, x;
  int64_t inner;
  double fill;  // What a pixel with no taps becomes.
  const Blob& from;
  const Blob& argmax;  // In int32. It is empty for a weighted sum.
  const Blob& to;

  const Blob& key() const { return to; }
};

}  // namespace lamina

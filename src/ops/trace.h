#pragma once

#include <cstdint>

#include "lamina/shape.h"
#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

// A trace of a tensor seen as [outer, rows, middle, columns, inner], over `rows` and `columns`.
// The result is [outer, middle, inner].
struct TraceTask {
  int64_t outer = 1;
  int64_t rows = 0;
  int64_t middle = 1;
  int64_t columns = 0;
  int64_t inner = 1;
  // The diagonal.
  int64_t first_row = 0;
  int64_t first_column = 0;
  int64_t length = 0;

  LAMINA_HOST_DEVICE int64_t outputs() const { return outer * middle * inner; }
  LAMINA_HOST_DEVICE int64_t row_stride() const { return middle * columns * inner; }
  // From one element of a diagonal to the next.
  LAMINA_HOST_DEVICE int64_t stride() const { return row_stride() + inner; }

  // Where the diagonal of one element of the result starts.
  LAMINA_HOST_DEVICE int64_t Start(int64_t output) const {
    const int64_t corner = first_row * row_stride() + first_column * inner;
    if (middle * inner == 1) return corner + output * rows * columns;  // The usual case.
    const int64_t plane = output / inner;
    return corner + plane / middle * rows * row_stride() + plane % middle * columns * inner +
           output % inner;
  }
};

struct TraceGeometry {
  TraceTask task;
  Shape result;
};

// Throws Error unless the shape has these two axes, and they differ.
TraceGeometry TraceOf(const Shape& shape, int64_t offset, int axis1, int axis2);

struct TraceOp {
  static constexpr const char* kName = "trace";

  TraceTask task;
  const Blob& x;
  const Blob& y;

  const Blob& key() const { return y; }
};

struct TraceGradientOp {
  static constexpr const char* kName = "trace_gradient";

  TraceTask task;
  const Blob& dy;
  const Blob& dx;

  const Blob& key() const { return dx; }
};

}  // namespace lamina

#pragma once

#include <vector>

#include "lamina/shape.h"
#include "lamina/step.h"

namespace lamina {

// A walk over the elements of a shape in row-major order, and where each lies in two operands.
struct Strides {
  static constexpr int kMostAxes = 8;

  struct Axis {
    int64_t extent, a, b;
  };
  struct Offsets {
    int64_t a, b;
  };

  // Merges the axes that are contiguous in both operands. Throws Error if too many are left.
  explicit Strides(const std::vector<Axis>& all);

  LAMINA_HOST_DEVICE Offsets At(int64_t index) const { return Within(index, rank); }
  // The same for an element of a row, which spares a division. With one axis, a row is one element.
  LAMINA_HOST_DEVICE Offsets At(int64_t row, int64_t column) const {
    if (rank == 1) return At(row);
    const Offsets start = Within(row, rank - 1);
    return {start.a + column * axes[rank - 1].a, start.b + column * axes[rank - 1].b};
  }
  int64_t width() const { return rank > 1 ? axes[rank - 1].extent : 1; }

  int rank = 0;
  int64_t count = 1;
  Axis axes[kMostAxes]{};

 private:
  LAMINA_HOST_DEVICE Offsets Within(int64_t index, int first_axes) const {
    Offsets at{};
    for (int i = first_axes - 1; i > 0; --i) {
      const int64_t position = index % axes[i].extent;
      index /= axes[i].extent;
      at = {at.a + position * axes[i].a, at.b + position * axes[i].b};
    }
    return {at.a + index * axes[0].a, at.b + index * axes[0].b};
  }
};

// For each axis of `to`, the stride of a dense tensor of the shape `from`, or 0 where that is
// broadcast. Throws Error unless it can be.
std::vector<int64_t> BroadcastStrides(const Shape& from, const Shape& to);

}  // namespace lamina

#include "ops/strides.h"

#include "base/fail.h"

namespace lamina {

Strides::Strides(const std::vector<Axis>& all) {
  for (const Axis& axis : all) {
    count *= axis.extent;
    if (axis.extent == 1) continue;
    Axis* last = rank > 0 ? &axes[rank - 1] : nullptr;
    if (last != nullptr && last->a == axis.a * axis.extent && last->b == axis.b * axis.extent) {
      *last = {last->extent * axis.extent, axis.a, axis.b};
    } else if (rank == kMostAxes) {
      Fail("it takes at most {} axes, where neighbours that stay together count as one", kMostAxes);
    } else {
      axes[rank++] = axis;
    }
  }
  if (rank == 0) axes[rank++] = {1, 0, 0};
}

std::vector<int64_t> BroadcastStrides(const Shape& from, const Shape& to) {
  std::vector<int64_t> strides(to.rank());
  for (int back = 1; back <= from.rank(); ++back) {
    if (back > to.rank() || (from[-back] != 1 && from[-back] != to[-back]))
      Fail("the shape {} does not broadcast to {}", from.ToString(), to.ToString());
    if (from[-back] != 1)
      strides[to.rank() - back] = from.Count(from.rank() - back + 1, from.rank());
  }
  return strides;
}

}  // namespace lamina

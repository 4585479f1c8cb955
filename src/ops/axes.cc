#include "ops/axes.h"

#include "base/fail.h"

namespace lamina {

int ResolveAxis(const Shape& shape, int axis, std::string_view name) {
  if (axis < -shape.rank() || axis >= shape.rank()) {
    Fail("{} is {}, and must be in [{}, {}) for the shape {}", name, axis, -shape.rank(),
         shape.rank(), shape.ToString());
  }
  return axis < 0 ? axis + shape.rank() : axis;
}

int ResolveRowAxis(const Shape& shape, int axis, std::string_view name) {
  const int last = shape.rank() - 1;
  if (last < 1)
    Fail("{} is {}, and the shape {} has only the batch axis", name, axis, shape.ToString());
  if (axis == 0 || axis < -last || axis > last) {
    Fail("{} is {}, and must be in [1, {}] or [{}, -1] for the shape {}: axis 0 is the batch", name,
         axis, last, -last, shape.ToString());
  }
  return ResolveAxis(shape, axis, name);
}

}  // namespace lamina

#include "ops/trace.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "ops/axes.h"

namespace lamina {

TraceGeometry TraceOf(const Shape& shape, int64_t offset, int axis1, int axis2) {
  const int rank = shape.rank();
  if (rank < 2) Fail("a trace needs a rank of 2 or more, and the shape is {}", shape.ToString());
  int first = ResolveAxis(shape, axis1, "axis1");
  int second = ResolveAxis(shape, axis2, "axis2");
  if (first == second) {
    Fail("axis1 is {} and axis2 is {}, which are one axis of {}; they must be two in [{}, {})",
         axis1, axis2, shape.ToString(), -rank, rank);
  }
  // Beyond these limits the diagonal is empty too.
  offset = std::clamp(offset, -shape[first], shape[second]);
  if (first > second) {
    std::swap(first, second);
    offset = -offset;
  }
  TraceTask task{shape.Count(0, first),          shape[first],
                 shape.Count(first + 1, second), shape[second],
                 shape.Count(second + 1, rank),  std::max<int64_t>(-offset, 0),
                 std::max<int64_t>(offset, 0)};
  task.length = std::min(task.rows - task.first_row, task.columns - task.first_column);
  std::vector<int64_t> dims = shape.dims();
  dims.erase(dims.begin() + second);
  dims.erase(dims.begin() + first);
  return {task, Shape(std::move(dims))};
}

}  // namespace lamina

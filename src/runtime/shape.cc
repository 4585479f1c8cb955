#include "lamina/shape.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace lamina {

Shape::Shape(std::vector<int64_t> dims) : dims_(std::move(dims)) {
  constexpr int64_t kMostElements = int64_t{1} << 48;
  constexpr size_t kMostAxes = 64;
  if (dims_.size() > kMostAxes)
    Fail("a shape has {} axes, and may have {}", dims_.size(), kMostAxes);
  int64_t product = 1;  // Leaves zeros out, so that the count of any run of axes is safe too.
  for (const int64_t dim : dims_) {
    if (dim < 0) Fail("the shape {} has a negative extent", ToString());
    if (dim > kMostElements / product) {
      Fail("the shape {} has more than 2^48 elements, which no memory holds", ToString());
    }
    product *= std::max<int64_t>(dim, 1);
  }
  size_ = Count(0, rank());
}

int64_t Shape::Count(int begin, int end) const {
  int64_t count = 1;
  for (int axis = begin; axis < end; ++axis) count *= dims_.at(axis);
  return count;
}

Shape Shape::Row() const {
  if (rank() == 0) Fail("a scalar has no rows");
  return Shape(std::vector<int64_t>(dims_.begin() + 1, dims_.end()));
}

Shape Shape::Batched(int64_t rows) const {
  std::vector<int64_t> dims{rows};
  for (const int64_t dim : dims_) dims.push_back(dim);
  return Shape(std::move(dims));
}

std::string Shape::ToString() const { return fmt::format("[{}]", fmt::join(dims_, ", ")); }

}  // namespace lamina

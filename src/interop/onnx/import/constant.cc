#include "interop/onnx/import/constant.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/text.h"

namespace lamina::importing {
namespace {

// A small file must not be able to ask for all the memory.
constexpr int64_t kMostComputedElements = 1 << 25;

}  // namespace

Constant::Constant(Shape shape, std::vector<double> values, std::string name)
    : shape_(std::move(shape)),
      values_(std::make_shared<const std::vector<double>>(std::move(values))),
      name_(std::move(name)) {
  if (std::ssize(*values_) != shape_.size())
    Fail("it has {}, and the shape {}", Plural(std::ssize(*values_), "value"), shape_.ToString());
}

Constant Constant::List(const Dims& numbers) {
  return {{std::ssize(numbers)}, {numbers.begin(), numbers.end()}};
}

Constant Constant::Make(const Shape& shape, int64_t source_size,
                        const std::function<double(int64_t)>& element) {
  if (shape.size() > std::max(source_size, kMostComputedElements))
    Fail("it makes a constant of {}, which is too large", shape.ToString());
  std::vector<double> values(shape.size());
  for (int64_t i = 0; i < shape.size(); ++i) values[i] = element(i);
  return {shape, std::move(values)};
}

double Constant::Number() const {
  if (shape_.size() != 1) Fail("it needs one number, and is given {}", shape_.ToString());
  return (*this)[0];
}

Dims Constant::Integers() const {
  constexpr double kLargest = 0x1p48;
  Dims integers;
  for (const double value : values())
    integers.push_back(static_cast<int64_t>(std::fmin(std::fmax(value, -kLargest), kLargest)));
  return integers;
}

bool Constant::IsAll(double number) const {
  return std::ranges::count(values(), number) == shape_.size();
}

Constant Constant::Reshaped(const Shape& shape) const {
  if (shape.size() != shape_.size())
    Fail("a tensor of {} cannot have the shape {}", shape_.ToString(), shape.ToString());
  Constant result = *this;
  result.shape_ = shape;
  return result;
}

Constant Constant::Strided(const Shape& shape, const Dims& strides) const {
  const Dims& dims = shape.dims();
  Constant result = Make(shape, shape_.size(), [&](int64_t i) {
    int64_t from = 0;
    for (size_t axis = dims.size(); axis-- > 0; i /= dims[axis])
      from += i % dims[axis] * strides[axis];
    return (*this)[from];
  });
  result.name_ = name_;
  return result;
}

Constant Constant::Transposed(const Dims& order) const {
  const Dims own = StridesOf(shape_);
  Dims strides;
  for (const int64_t axis : order) strides.push_back(own[axis]);
  return Strided(Permuted(shape_, order), strides);
}

Constant Constant::Expanded(const Shape& shape) const {
  if (Broadcast(shape_, shape) != shape)
    Fail("a tensor of {} cannot be broadcast to {}", shape_.ToString(), shape.ToString());
  if (shape.size() == shape_.size()) return Reshaped(shape);
  const Shape own = WithRank(shape_, shape.rank());
  Dims strides = StridesOf(own);
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] *= own[axis] > 1 ? 1 : 0;
  return Strided(shape, strides);
}

Constant Constant::Selected(int axis, const Dims& positions) const {
  const int64_t inner = shape_.Count(axis + 1, shape_.rank());
  const int64_t count = std::ssize(positions);
  Constant result = Make(WithExtent(shape_, axis, count), shape_.size(), [&](int64_t i) {
    return (*this)[(i / inner / count * shape_[axis] + positions[i / inner % count]) * inner +
                   i % inner];
  });
  result.name_ = name_;
  return result;
}

Shape Broadcast(const Shape& a, const Shape& b) {
  const int rank = std::max(a.rank(), b.rank());
  Dims dims = WithRank(a, rank).dims();
  const Shape other = WithRank(b, rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (dims[axis] == 1) dims[axis] = other[axis];
    if (other[axis] != 1 && other[axis] != dims[axis])
      Fail("the shapes {} and {} do not broadcast", a.ToString(), b.ToString());
  }
  return Shape(dims);
}

Shape WithRank(const Shape& shape, int rank) {
  Dims dims = shape.dims();
  dims.insert(dims.begin(), std::max(rank - shape.rank(), 0), 1);
  return Shape(dims);
}

Shape WithExtent(const Shape& shape, int axis, int64_t extent) {
  Dims dims = shape.dims();
  dims.at(axis < 0 ? axis + shape.rank() : axis) = extent;
  return Shape(dims);
}

Shape Permuted(const Shape& shape, const Dims& order) {
  if (!std::ranges::is_permutation(order, Sequence(shape.rank())))
    Fail("its order of axes does not suit a tensor of {}", shape.ToString());
  Dims dims;
  for (const int64_t axis : order) dims.push_back(shape.dims()[axis]);
  return Shape(dims);
}

Dims StridesOf(const Shape& shape) {
  Dims strides;
  for (int axis = 0; axis < shape.rank(); ++axis)
    strides.push_back(shape.Count(axis + 1, shape.rank()));
  return strides;
}

Dims Sequence(int64_t count, int64_t begin, int64_t step) {
  if (count > kMostComputedElements)
    Fail("it takes {} positions, which is too many", FormatCount(count));
  Dims numbers;
  for (int64_t i = 0; i < count; ++i) numbers.push_back(begin + i * step);
  return numbers;
}

}  // namespace lamina::importing

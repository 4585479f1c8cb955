// The tensors whose values are known at import, and the ways in which they are rearranged.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lamina/shape.h"

namespace lamina::importing {

using Dims = std::vector<int64_t>;

class Constant {
 public:
  explicit Constant(double number) : Constant(Shape(), {number}) {}
  Constant(Shape shape, std::vector<double> values, std::string name = "");
  static Constant List(const Dims& numbers);
  // Throws Error if it would be huge, and larger than `source_size`.
  static Constant Make(const Shape& shape, int64_t source_size,
                       const std::function<double(int64_t)>& element);

  const Shape& shape() const { return shape_; }
  const std::vector<double>& values() const { return *values_; }
  double operator[](int64_t i) const { return (*values_)[i]; }
  // Of the initializer that it was made from. It is empty if an exporter made that name up.
  const std::string& name() const { return name_; }

  double Number() const;  // Throws Error unless it has one element.
  Dims Integers() const;  // Huge ones, which stand for "to the end", are clamped.
  bool IsAll(double number) const;

  Constant Reshaped(const Shape& shape) const;
  Constant Transposed(const Dims& order) const;
  Constant Expanded(const Shape& shape) const;
  Constant Selected(int axis, const Dims& positions) const;

 private:
  Constant Strided(const Shape& shape, const Dims& strides) const;

  Shape shape_;
  std::shared_ptr<const std::vector<double>> values_;
  std::string name_;
};

// The shape to which both broadcast. Throws Error if there is none.
Shape Broadcast(const Shape& a, const Shape& b);
// With axes of the size 1 in front.
Shape WithRank(const Shape& shape, int rank);
Shape WithExtent(const Shape& shape, int axis, int64_t extent);
Shape Permuted(const Shape& shape, const Dims& order);
Dims StridesOf(const Shape& shape);
// begin, begin + step, and so on. Throws Error if the count is huge.
Dims Sequence(int64_t count, int64_t begin = 0, int64_t step = 1);

}  // namespace lamina::importing

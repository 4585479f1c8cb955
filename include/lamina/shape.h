#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace lamina {

// The extents of a row-major tensor. In a net, axis 0 is the batch.
class Shape {
 public:
  Shape() = default;  // A scalar: rank 0, one element.
  Shape(std::initializer_list<int64_t> dims) : Shape(std::vector<int64_t>(dims)) {}
  // Throws Error on a negative extent, or on more than 2^48 elements.
  explicit Shape(std::vector<int64_t> dims);

  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t size() const { return size_; }
  const std::vector<int64_t>& dims() const { return dims_; }
  // A negative axis counts from the end.
  int64_t operator[](int axis) const { return dims_.at(axis < 0 ? axis + rank() : axis); }

  // The number of elements in the axes [begin, end).
  int64_t Count(int begin, int end) const;
  // The shape of one row (all but axis 0), and the shape of `rows` rows of this shape.
  Shape Row() const;
  Shape Batched(int64_t rows) const;
  int64_t row_size() const { return Count(1, rank()); }

  std::string ToString() const;  // "[128, 784]"
  bool operator==(const Shape& other) const { return dims_ == other.dims_; }

 private:
  std::vector<int64_t> dims_;
  int64_t size_ = 1;
};

}  // namespace lamina

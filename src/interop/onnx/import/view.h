#pragma once

#include <optional>
#include <vector>

#include "interop/onnx/import/constant.h"

namespace lamina::importing {

// Some of the elements of a layer's output row, in any order of its axes. A graph's reshapes,
// transposes and slices only change a view, so that those which undo each other leave no layer.
class View {
 public:
  struct Run {
    int64_t size, stride;

    bool operator==(const Run&) const = default;
  };
  // The layers that make the view: a reshape to `source`, a range of each axis, and a permutation.
  struct Recipe {
    Shape source;
    Dims begins, sizes, order;
  };

  explicit View(int64_t size) : View(size, 0, {{size, 1}}) {}

  // These see the view as a tensor of that shape. They give nothing if the result is no view, which
  // cannot happen to a whole one.
  std::optional<View> Transposed(const Shape& shape, const Dims& order) const;
  std::optional<View> Sliced(const Shape& shape, int axis, int64_t begin, int64_t size) const;

  bool is_whole() const { return *this == View(source_size_); }
  int64_t offset() const { return offset_; }
  const std::vector<Run>& runs() const { return runs_; }
  // It keeps the shape of the layer's row, if it can.
  Recipe RecipeFrom(const Shape& row) const;

  bool operator==(const View&) const = default;

 private:
  View(int64_t source_size, int64_t offset, const std::vector<Run>& runs);

  std::optional<std::vector<std::vector<Run>>> RunsOfAxes(const Shape& shape) const;
  std::optional<View> With(int64_t offset, const std::vector<std::vector<Run>>& axes) const;
  std::optional<Recipe> RecipeIn(const Shape& source) const;
  std::optional<Recipe> OwnRecipe() const;

  int64_t source_size_;
  int64_t offset_;
  std::vector<Run>
      runs_;  // The outermost comes first. None has the size 1, and no two can be joined.
};

}  // namespace lamina::importing

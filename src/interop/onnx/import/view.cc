#include "interop/onnx/import/view.h"

#include <algorithm>
#include <deque>

namespace lamina::importing {

View::View(int64_t source_size, int64_t offset, const std::vector<Run>& runs)
    : source_size_(source_size), offset_(offset) {
  for (const Run& run : runs) {
    if (run.size == 1) continue;
    if (!runs_.empty() && runs_.back().stride == run.size * run.stride) {
      runs_.back() = {runs_.back().size * run.size, run.stride};
    } else {
      runs_.push_back(run);
    }
  }
}

std::optional<std::vector<std::vector<View::Run>>> View::RunsOfAxes(const Shape& shape) const {
  std::deque<Run> left(runs_.begin(), runs_.end());
  std::vector<std::vector<Run>> axes;
  for (int64_t wanted : shape.dims()) {
    axes.emplace_back();
    while (wanted > 1) {
      Run& next = left.front();
      const int64_t taken = std::min(wanted, next.size);
      if (wanted % taken != 0 || next.size % taken != 0) return std::nullopt;
      next.size /= taken;
      wanted /= taken;
      axes.back().push_back({taken, next.stride * next.size});
      if (next.size == 1) left.pop_front();
    }
  }
  return axes;
}

std::optional<View> View::With(int64_t offset, const std::vector<std::vector<Run>>& axes) const {
  std::vector<Run> runs;
  for (const std::vector<Run>& axis : axes) runs.insert(runs.end(), axis.begin(), axis.end());
  const View view(source_size_, offset, runs);
  return view.OwnRecipe() ? std::optional(view) : std::nullopt;
}

std::optional<View> View::Transposed(const Shape& shape, const Dims& order) const {
  const auto axes = RunsOfAxes(shape);
  if (!axes) return std::nullopt;
  std::vector<std::vector<Run>> moved;
  for (const int64_t axis : order) moved.push_back((*axes)[axis]);
  return With(offset_, moved);
}

std::optional<View> View::Sliced(const Shape& shape, int axis, int64_t begin, int64_t size) const {
  if (size == shape[axis]) return *this;
  auto axes = RunsOfAxes(shape);
  if (!axes || (*axes)[axis].size() != 1) return std::nullopt;
  Run& run = (*axes)[axis][0];
  run.size = size;
  return With(offset_ + begin * run.stride, *axes);
}

std::optional<View::Recipe> View::RecipeIn(const Shape& source) const {
  const Dims strides = StridesOf(source);
  Recipe recipe{source, {}, Dims(source.rank(), 1), {}};
  for (int axis = 0; axis < source.rank(); ++axis)
    recipe.begins.push_back(offset_ / strides[axis] % source[axis]);
  for (Run run : runs_) {
    // A run may span several axes.
    for (int axis = 0; axis < source.rank() && run.size > 1; ++axis) {
      if (source[axis] == 1 || strides[axis] >= run.size * run.stride) continue;
      if (strides[axis] % run.stride != 0 || run.size * run.stride % strides[axis] != 0)
        return std::nullopt;
      const int64_t size = run.size * run.stride / strides[axis];
      if (recipe.sizes[axis] > 1 || recipe.begins[axis] + size > source[axis]) return std::nullopt;
      recipe.sizes[axis] = size;
      recipe.order.push_back(axis);
      run.size /= size;
    }
  }
  for (int axis = 0; axis < source.rank(); ++axis) {
    if (recipe.sizes[axis] == 1)
      recipe.order.insert(recipe.order.begin() + std::min<int64_t>(axis, std::ssize(recipe.order)),
                          axis);
  }
  return recipe;
}

// Its source has an axis for each run.
std::optional<View::Recipe> View::OwnRecipe() const {
  Dims strides{1};
  for (const Run& run : runs_) {
    if (run.stride > 1) strides.push_back(run.stride);
  }
  std::ranges::sort(strides, std::greater());
  Dims dims;
  for (int64_t outer = source_size_; const int64_t stride : strides) {
    if (outer % stride != 0) return std::nullopt;
    dims.push_back(outer / stride);
    outer = stride;
  }
  return RecipeIn(Shape(dims));
}

View::Recipe View::RecipeFrom(const Shape& row) const {
  const std::optional<Recipe> direct = RecipeIn(row);
  return direct ? *direct : OwnRecipe().value();
}

}  // namespace lamina::importing

#include "formula/loops.h"

#include <algorithm>
#include <ranges>

namespace lamina::formula {

Loops::Loops(const Domain& domain, const std::vector<Extents>& tensors, int64_t largest_total,
             const Machine& machine)
    : machine_(machine), loops_{{0, 1, false}} {
  const auto may_merge = [&](const Loop& slower, const Loop& faster) {
    return slower.inner == faster.inner && std::ranges::all_of(tensors, [&](const Extents& tensor) {
             return (tensor[slower.axis] == 1) == (tensor[faster.axis] == 1);
           });
  };
  for (const int axis : machine.order | std::views::drop(1)) {
    const Loop loop{axis, domain.whole[axis], domain.line[axis] != domain.whole[axis]};
    if (loop.extent == 1) continue;
    if (loops_.size() > 1 && may_merge(loops_.back(), loop)) {
      loops_.back() = {axis, loops_.back().extent * loop.extent, loop.inner};
    } else {
      loops_.push_back(loop);
    }
  }
  if (!domain.reduces()) {
    if (loops_.size() == 1) loops_.push_back({kAxes - 1, 1, true});
    loops_.back().inner = true;
    // On a GPU, a short line leaves its threads too little to load at once.
    int64_t length = loops_.back().extent;
    for (size_t i = loops_.size() - 2; i > 0 && length < kSegment; length *= loops_[i--].extent)
      loops_[i].inner = machine.threads == 0 && largest_total == 0;
  }
  if (may_merge(loops_[0], loops_[1])) {
    loops_[0] = loops_[1];
    loops_.erase(loops_.begin() + 1);
  }

  for (const Loop& loop : loops_) {
    Axes& axes = loop.inner ? nest_.inner : nest_.outer;
    axes.extents[axes.rank++] = loop.extent;
  }
  const bool batched = domain.whole[0] == kBatch;
  nest_.batch = batched ? machine.batch : 1;
  nest_.has_padding = batched && machine.has_padding;
  nest_.segmented = !domain.reduces();
  nest_.inner_is_last = loops_.back().inner;
  ChooseSplits(largest_total);
}

// Partial sums cost memory traffic, so there are only as many splits as keep the device busy.
void Loops::ChooseSplits(int64_t largest_total) {
  constexpr int64_t kMostTerms = 4096;  // A longer running sum would lose digits in fp32.
  const int64_t rows = nest_.rows();
  int64_t splits = rows;
  if (const int threads = machine_.threads; threads > 0) {
    const bool rows_are_wide = nest_.lines_in_row() * nest_.length() >= 16 * kSegment * threads &&
                               nest_.lines_in_row() * nest_.segments() >= 4 * threads;
    splits =
        rows_are_wide && rows < 8 * threads ? 1 : threads * CeilDiv(rows, kMostTerms * threads);
  } else if (largest_total > 0) {
    // The partial sums of one number cost little, and more blocks even out the multiprocessors'
    // work.
    const int64_t waves = largest_total == 1 ? 8 : 1;
    splits = std::max(waves * machine_.elements_at_once / (nest_.lines_in_row() * nest_.length()),
                      CeilDiv(rows, kMostTerms));
  }
  nest_.split_rows = CeilDiv(rows, splits);
}

void Loops::Place(const Extents& extents, Operand& operand) const {
  Extents dense{};
  int64_t stride = 1;
  for (const int axis : machine_.order | std::views::reverse) {
    dense[axis] = extents[axis] == 1 ? 0 : stride;
    if (axis > 0) stride *= extents[axis];
  }
  std::vector<int64_t> strides;
  strides.reserve(loops_.size());
  for (const Loop& loop : loops_) strides.push_back(dense[loop.axis]);
  SetStrides(strides, operand);
  operand.row_size = stride;
}

bool Loops::VariesInLine(const Extents& extents) const {
  return std::ranges::any_of(
      loops_, [&](const Loop& loop) { return loop.inner && extents[loop.axis] > 1; });
}

std::pair<Shape, Shape> Loops::PlaceSums(const Extents& total, bool of_lines,
                                         Operand& operand) const {
  std::vector<int64_t> partials{nest_.splits()};
  std::vector<int64_t> sum{1};
  for (const Loop& loop : loops_ | std::views::drop(1)) {
    partials.push_back(loop.inner && of_lines ? nest_.segments() : loop.extent);
    sum.push_back(total[loop.axis] == 1 ? 1 : loop.extent);
  }
  const Shape shape(partials);
  std::vector<int64_t> strides;
  strides.reserve(loops_.size());
  for (int axis = 1; axis <= shape.rank(); ++axis)
    strides.push_back(shape.Count(axis, shape.rank()));
  SetStrides(strides, operand);
  return {shape, Shape(sum)};
}

void Loops::SetStrides(const std::vector<int64_t>& strides, Operand& operand) const {
  int outer = 0;
  int inner = 0;
  for (size_t i = 0; i < loops_.size(); ++i)
    (loops_[i].inner ? operand.inner[inner++] : operand.outer[outer++]) = strides[i];
}

}  // namespace lamina::formula

// Chooses a kernel's loops, and finds where each operand's elements lie in them.
#pragma once

#include <vector>

#include "formula/lower.h"

namespace lamina::formula {

class Loops {
 public:
  // `tensors` has the extents of all that the kernel reads or writes, and of each summed result's
  // total. Axes that are contiguous in all of them become one. `largest_total` is the size of the
  // largest such total, or 0.
  Loops(const Domain& domain, const std::vector<Extents>& tensors, int64_t largest_total,
        const Machine& machine);

  const LoopNest& nest() const { return nest_; }
  // Sets the strides of a dense tensor with these extents.
  void Place(const Extents& extents, Operand& operand) const;
  bool VariesInLine(const Extents& extents) const;

  // Sets the strides of the partial sums for a total of these extents: one for each element, or for
  // each segment of a line. Returns their shape, and the total's with as many axes.
  std::pair<Shape, Shape> PlaceSums(const Extents& total, bool of_lines, Operand& operand) const;

 private:
  // Some neighbouring axes of the graph.
  struct Loop {
    int axis;  // The fastest of them.
    int64_t extent;
    bool inner;
  };

  void ChooseSplits(int64_t largest_total);
  void SetStrides(const std::vector<int64_t>& strides, Operand& operand) const;

  const Machine& machine_;
  std::vector<Loop> loops_;  // From the slowest to the fastest in memory. The first has the batch.
  LoopNest nest_;
};

}  // namespace lamina::formula

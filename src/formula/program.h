// What one kernel of a formula does: a loop nest, and instructions on numbered registers.
//
//   the stage that runs once
//   for each line, which is a position along the outer axes:
//     a stage for the line
//     for each element, which is a position along the inner axes: a stage for the element
//     ... and so on, with another pass over the elements for what needs an earlier one's reductions
//
// The first outer axis holds the batch, and its positions are the rows. They are divided into
// splits, which run in parallel. A sum over the batch has a partial sum for each split.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <typeindex>
#include <vector>

#include "base/align.h"
#include "formula/graph.h"
#include "lamina/dtype.h"
#include "lamina/random.h"

namespace lamina::formula {

inline constexpr int kMostOperands = 64;
inline constexpr int kMostRegisters = 256;
// A line with no reduction over it is cut into segments of this length, which run in parallel.
inline constexpr int64_t kSegment = 512;

struct Instruction {
  enum class Kind : uint8_t {
    kNumber,
    kRealRows,
    kLoad,
    kDraw,  // The uniform random number at the operand's offset.
    kFunction,
    kSpread,   // Copies a line's value for its elements to use.
    kCombine,  // Takes an element's value into a line's, by `function`.
    // A row of padding stores zeros, and accumulates nothing.
    kStore,
    kAccumulate,  // Adds to the split's partial sum, which starts as 0.
  };

  Kind kind;
  Function function = Function::kCopy;
  int to = -1;
  std::array<int, 3> from{-1, -1, -1};
  int operand = -1;
  double number = 0;
};

struct Stage {
  enum class Level : uint8_t { kOnce, kLine, kElement };

  Level level;
  int begin, end;  // Of its instructions.
};

// The outer or the inner axes of the loop nest.
struct Axes {
  using Numbers = std::array<int64_t, kAxes>;

  // The number of positions along the axes from `first` on.
  LAMINA_HOST_DEVICE int64_t Count(int first) const {
    int64_t count = 1;
    for (int axis = first; axis < rank; ++axis) count *= extents[axis];
    return count;
  }
  // Where the one of those positions with this index lies.
  LAMINA_HOST_DEVICE int64_t Offset(int first, int64_t index, const Numbers& strides) const {
    int64_t offset = 0;
    for (int axis = rank - 1; axis > first; index /= extents[axis--])
      offset += index % extents[axis] * strides[axis];
    return first < rank ? offset + index * strides[first] : 0;
  }

  int rank = 0;
  Numbers extents{};
};

struct LoopNest {
  LAMINA_HOST_DEVICE int64_t rows() const { return batch * outer.extents[0]; }
  LAMINA_HOST_DEVICE int64_t splits() const { return CeilDiv(rows(), split_rows); }
  LAMINA_HOST_DEVICE int64_t lines_in_row() const { return outer.Count(1); }
  LAMINA_HOST_DEVICE int64_t length() const { return inner.Count(0); }
  LAMINA_HOST_DEVICE int64_t segment_length() const {
    return segmented && length() > kSegment ? kSegment : length();
  }
  LAMINA_HOST_DEVICE int64_t segments() const { return CeilDiv(length(), segment_length()); }
  LAMINA_HOST_DEVICE int64_t real_rows(const StepInfo* step) const {
    return has_padding ? step->rows * outer.extents[0] : rows();
  }

  Axes outer, inner;  // outer.extents[0] is the number of rows for each row of the batch.
  int64_t batch = 1;
  int64_t split_rows = 1;
  bool segmented = false;
  bool has_padding = false;
  bool inner_is_last = true;  // The last inner axis is the one that is contiguous in memory.
};

// In a partial sum, the first outer stride is that of the splits. In a line's partial sum, the
// first inner stride is that of the segments.
struct Operand {
  int slot;  // Which of the caller's blobs.
  DType dtype;
  Axes::Numbers outer{}, inner{};
  Random random{0};  // For kDraw.
  int64_t row_size = 0;
};

struct Program {
  // What a kernel has made of the program: it calls `make` the first time.
  template <class Prepared, class Make>
  Prepared& Cached(const Make& make) const {
    std::shared_ptr<void>& entry = prepared[typeid(Prepared)];
    if (!entry) entry = std::make_shared<Prepared>(make());
    return *static_cast<Prepared*>(entry.get());
  }

  DType dtype = DType::kFloat32;  // Of the registers.
  LoopNest nest;
  std::vector<Operand> operands;
  std::vector<Instruction> instructions;
  std::vector<Stage> stages;
  int registers = 0;
  mutable std::map<std::type_index, std::shared_ptr<void>> prepared;
};

}  // namespace lamina::formula

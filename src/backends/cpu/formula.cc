// An interpreter whose registers are tiles that stay in the L1 cache, so that one dispatch serves
// hundreds of elements. A tile is a piece of one long line, or several short lines.
#include "ops/formula.h"

#include <hwy/aligned_allocator.h>

#include "backends/cpu/kernels.h"
#include "base/parallel.h"
#include "runtime/step_random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/formula.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/formula_functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

using formula::Instruction;
using formula::Stage;

constexpr int64_t kTile = formula::kSegment;

// Elements that follow each other in a tile, and are evenly spaced in memory.
struct Run {
  int64_t in_tile, in_memory, count, stride;
};

template <class R>
void Fill(R* to, int64_t count, R value) {
  for (int64_t i = 0; i < count; i += kLanes<R>)
    hn::StoreU(hn::Set(Tag<R>(), value), Tag<R>(), to + i);
}

// Runs are read in order, so one may spill over into the place of the next.
template <class R, class T>
void ReadRun(const T* memory, R* tile, const Run& run) {
  const T* from = memory + run.in_memory;
  R* to = tile + run.in_tile;
  if (run.stride == 0) return Fill(to, run.count, Convert<R>(*from));
  if constexpr (std::is_same_v<Wide<T>, R>) {
    if (run.stride == 1) {
      return ForVectors<T>(0, run.count, [&](int64_t i, int64_t n) {
        hn::StoreU(Load(from + i, n), Tag<R>(), to + i);
      });
    }
  }
  for (int64_t i = 0; i < run.count; ++i) to[i] = Convert<R>(from[i * run.stride]);
}

template <class R, class T>
void WriteRun(const R* tile, T* memory, const Run& run) {
  const R* from = tile + run.in_tile;
  T* to = memory + run.in_memory;
  if constexpr (std::is_same_v<Wide<T>, R>) {
    if (run.stride == 1) {
      return ForVectors<T>(0, run.count,
                           [&](int64_t i, int64_t n) { Store(Load(from + i, n), to + i, n); });
    }
  }
  for (int64_t i = 0; i < run.count; ++i) to[i * run.stride] = Convert<T>(from[i]);
}

template <class R>
R SumOf(const R* terms, int64_t count) {
  const Tag<R> d;
  std::array<Vector<R>, 2> sums{hn::Zero(d), hn::Zero(d)};
  ForVectors<R>(0, count, [&](int64_t i, int64_t n) {
    sums = {sums[1], sums[0] + Load(terms + i, n)};
  });
  return hn::GetLane(hn::SumOfLanes(d, sums[0] + sums[1]));
}

template <class R>
R LargestOf(const R* terms, int64_t count, R largest) {
  const Tag<R> d;
  Vector<R> lanes = hn::Set(d, largest);
  ForVectors<R>(0, count, [&](int64_t i, int64_t n) {
    const Vector<R> next = hn::IfThenElse(hn::FirstN(d, n), Load(terms + i, n), lanes);
    lanes = OnVectors<Function::kMax>(lanes, next, next);
  });
  return hn::AllFalse(d, hn::IsNaN(lanes)) ? hn::GetLane(hn::MaxOfLanes(d, lanes)) : NAN;
}

template <class R>
void AddRun(const R* tile, R* memory, const Run& run) {
  const R* from = tile + run.in_tile;
  R* to = memory + run.in_memory;
  if (run.stride == 0) {
    *to += SumOf(from, run.count);
  } else if (run.stride == 1) {
    ForVectors<R>(0, run.count, [&](int64_t i, int64_t n) {
      Store(Load(to + i, n) + Load(from + i, n), to + i, n);
    });
  } else {
    for (int64_t i = 0; i < run.count; ++i) to[i * run.stride] += from[i];
  }
}

template <class R>
class TileInterpreter {
 public:
  explicit TileInterpreter(const FormulaOp& op)
      : op_(op),
        program_(op.program),
        nest_(program_.nest),
        lines_axis_(nest_.outer.rank - 1),
        last_extent_(nest_.inner.extents[nest_.inner.rank - 1]),
        most_width_(nest_.inner_is_last ? std::min(last_extent_, kTile) : 1),
        storage_(Storage()) {
    Fill(TileOf(program_.registers), kTile, R{0});
    if (program_.stages[0].level == Stage::Level::kOnce) RunStage(program_.stages[0], 1, kTile);
  }

  // A task is one segment of one line, in each row of a split.
  void RunTasks(int64_t begin, int64_t end) {
    const int64_t columns = nest_.lines_in_row() * nest_.segments();
    for (split_ = begin / columns; split_ * columns < end; ++split_) {
      RunSplit(std::max<int64_t>(begin - split_ * columns, 0),
               std::min(end - split_ * columns, columns));
    }
  }

 private:
  // Room for a vector after the tile also keeps the tiles from sharing sets of the cache.
  static constexpr int64_t kPitch = kTile + 64 / sizeof(R);

  static R* Storage() {
    thread_local const auto kMemory =
        hwy::AllocateAligned<R>((formula::kMostRegisters + 1) * kPitch);
    return kMemory.get();
  }
  R* TileOf(int index) const { return storage_ + index * kPitch; }

  // The lines of a tile lie along the last outer axis, and are all real or all padding.
  void RunSplit(int64_t first_column, int64_t end_column) {
    const int64_t most_lines = kTile / most_width_;
    const int64_t real_rows = nest_.real_rows(op_.step);
    const int64_t end_row = std::min((split_ + 1) * nest_.split_rows, nest_.rows());
    const int64_t segments = nest_.segments();
    const int64_t extent = nest_.outer.extents[lines_axis_];
    for (row_ = split_ * nest_.split_rows; row_ < end_row; row_ += lines_axis_ == 0 ? lines_ : 1) {
      real_ = row_ < real_rows;
      for (int64_t column = first_column; column < end_column; column += lines_) {
        line_ = column / segments;
        segment_ = column % segments;
        const int64_t left = lines_axis_ > 0
                                 ? std::min(extent - line_ % extent, end_column - column)
                             : real_ ? std::min(end_row, real_rows) - row_
                                     : end_row - row_;
        lines_ = std::min(most_lines, left);
        RunLines();
      }
    }
  }

  void RunLines() {
    const int64_t first = segment_ * nest_.segment_length();
    const int64_t end = std::min(first + nest_.segment_length(), nest_.length());
    for (const Stage& stage : program_.stages) {
      element_ = segment_;
      if (stage.level == Stage::Level::kLine) RunStage(stage, lines_, 1);
      if (stage.level != Stage::Level::kElement) continue;
      for (element_ = first; element_ < end; element_ += width_) {
        const int64_t along = nest_.inner.rank == 1 ? element_ : element_ % last_extent_;
        RunStage(stage, lines_, std::min(most_width_, last_extent_ - along));
      }
    }
  }

  void RunStage(const Stage& stage, int64_t lines, int64_t width) {
    lines_ = lines;
    width_ = width;
    in_elements_ = stage.level == Stage::Level::kElement;
    for (int i = stage.begin; i < stage.end; ++i) Execute(program_.instructions[i]);
  }

  void Execute(const Instruction& instruction) {
    using Kind = Instruction::Kind;
    const auto from = [&](int i) -> const R* {
      return instruction.from[i] < 0 ? TileOf(program_.registers) : values_[instruction.from[i]];
    };
    if (instruction.to < 0) return Write(instruction, real_ ? from(0) : TileOf(program_.registers));
    R* to = TileOf(instruction.to);
    values_[instruction.to] = to;
    const int64_t count = lines_ * width_;
    switch (instruction.kind) {
      case Kind::kNumber:
        return Fill(to, count, static_cast<R>(instruction.number));
      case Kind::kRealRows: {
        const int64_t rows = nest_.real_rows(op_.step) / nest_.outer.extents[0];
        return Fill(to, count, static_cast<R>(rows));
      }
      case Kind::kLoad:
        values_[instruction.to] = Read(program_.operands[instruction.operand], to);
        return;
      case Kind::kDraw:
        return Draw(program_.operands[instruction.operand], to);
      case Kind::kFunction:
        return OnArrays(instruction.function, from(0), from(1), from(2), to, count,
                        pending_ > 0 ? ahead_[--pending_] : to);
      case Kind::kSpread:
        for (int64_t l = 0; l < lines_; ++l) Fill(to + l * most_width_, most_width_, from(0)[l]);
        return;
      case Kind::kCombine:
        return Combine(instruction.function, from(0), to);
      case Kind::kStore:
      case Kind::kAccumulate:
        return;
    }
  }

  void Combine(Function function, const R* terms, R* totals) const {
    if (width_ == 1) return OnArrays<R>(function, totals, terms, terms, totals, lines_, totals);
    for (int64_t l = 0; l < lines_; ++l, terms += width_) {
      totals[l] = function == Function::kAdd ? totals[l] + SumOf(terms, width_)
                                             : LargestOf(terms, width_, totals[l]);
    }
  }

  // Calls `visit` for each run of the operand's part of the tile.
  template <class Visit>
  void ForRuns(const formula::Operand& operand, bool of_split, const Visit& visit) const {
    const int64_t start = (of_split ? split_ : row_) * operand.outer[0] +
                          nest_.outer.Offset(1, line_, operand.outer) +
                          nest_.inner.Offset(0, element_, operand.inner);
    const int64_t down = of_split && lines_axis_ == 0 ? 0 : operand.outer[lines_axis_];
    const int64_t across = in_elements_ ? operand.inner[nest_.inner.rank - 1] : 0;
    if (width_ == 1) return visit(Run{0, start, lines_, down});
    if (lines_ == 1 || down == width_ * across)
      return visit(Run{0, start, lines_ * width_, across});
    for (int64_t l = 0; l < lines_; ++l) visit(Run{l * width_, start + l * down, width_, across});
  }

  // The next tile usually follows in memory. One of the functions to come prefetches it.
  template <class T>
  void ExpectNext(const formula::Operand& operand, const T* memory, const Run& run) {
    if (run.stride == 1 && run.in_tile == 0 && operand.outer[0] != 0 && pending_ < ahead_.size())
      ahead_[pending_++] = reinterpret_cast<const R*>(memory + run.in_memory + run.count);
  }

  // Returns where the values are, which is the operand itself if it needs no copy.
  const R* Read(const formula::Operand& operand, R* tile) {
    const R* values = tile;
    Dispatch<float, double, Float16, BFloat16, int32_t>(operand.dtype, [&]<class T>() {
      const auto* memory = static_cast<const T*>(op_.slots[operand.slot].raw());
      ForRuns(operand, false, [&](const Run& run) {
        ExpectNext(operand, memory, run);
        if constexpr (std::is_same_v<T, R>) {
          if (run.stride == 1 && run.count == lines_ * width_ && run.count % kLanes<R> == 0) {
            values = memory + run.in_memory;
            return;
          }
        }
        ReadRun(memory, tile, run);
      });
    });
    return values;
  }

  void Draw(const formula::Operand& operand, R* tile) const {
    const Random draws = DrawsOf(operand.random, *op_.step, operand.row_size);
    ForRuns(operand, false, [&](const Run& run) {
      for (int64_t i = 0; i < run.count; ++i)
        tile[run.in_tile + i] = draws.Uniform(run.in_memory + i * run.stride);
    });
  }

  void Write(const Instruction& instruction, const R* tile) {
    const formula::Operand& operand = program_.operands[instruction.operand];
    void* memory = op_.slots[operand.slot].raw();
    if (instruction.kind == Instruction::Kind::kStore) {
      return DispatchFloating(operand.dtype, [&]<class T>() {
        ForRuns(operand, false, [&](const Run& run) {
          ExpectNext(operand, static_cast<T*>(memory), run);
          WriteRun(tile, static_cast<T*>(memory), run);
        });
      });
    }
    R* sums = static_cast<R*>(memory);
    if (row_ == split_ * nest_.split_rows) {
      ForRuns(operand, true,
              [&](const Run& run) { WriteRun(TileOf(program_.registers), sums, run); });
    }
    ForRuns(operand, true, [&](const Run& run) { AddRun(tile, sums, run); });
  }

  const FormulaOp& op_;
  const formula::Program& program_;
  const formula::LoopNest& nest_;
  const int lines_axis_;
  const int64_t last_extent_, most_width_;
  R* const storage_;  // A tile for each register, and one of zeros.
  std::array<const R*, formula::kMostRegisters> values_;
  std::array<const R*, 8> ahead_;  // The first `pending_` are still to be prefetched.
  size_t pending_ = 0;

  // Where the tile starts, and its size. In a stage for lines, `element_` is the segment.
  int64_t split_ = 0, row_ = 0, line_ = 0, segment_ = 0, element_ = 0;
  int64_t lines_ = 1, width_ = 1;
  bool real_ = true;
  bool in_elements_ = false;
};

void InterpretTiles(const FormulaOp& op) {
  const formula::LoopNest& nest = op.program.nest;
  const int64_t tasks = nest.splits() * nest.lines_in_row() * nest.segments();
  DispatchFullPrecision(op.program.dtype, [&]<class R>() {
    ParallelFor(tasks, nest.split_rows * nest.segment_length(),
                [&](int64_t begin, int64_t end) { TileInterpreter<R>(op).RunTasks(begin, end); });
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(InterpretTiles);

LAMINA_REGISTER_KERNELS() {
  AddKernel<FormulaOp>(kVectorKernel, [](const auto& op) {
    HWY_DYNAMIC_DISPATCH(InterpretTiles)(op);
  });
}

}  // namespace lamina::cpu
#endif

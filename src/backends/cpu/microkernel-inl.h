// The microkernel of GEMMs and direct convolutions. It accumulates a tile of a few rows of C in
// registers. A's elements are read one at a time, so A needs no packing. This file is included once
// for each Highway target.
#if defined(LAMINA_CPU_MICROKERNEL_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_MICROKERNEL_INL_H_
#undef LAMINA_CPU_MICROKERNEL_INL_H_
#else
#define LAMINA_CPU_MICROKERNEL_INL_H_
#endif

#include <algorithm>
#include <array>
#include <tuple>

#include "backends/cpu/gemm.h"
#include "backends/cpu/vector-inl.h"
#include "base/align.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// The accumulators fill three quarters of the registers.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kLanes<float> >= 16 ? 4 : 2;
inline constexpr int64_t kPanel = kTileVectors * kLanes<float>;
inline constexpr int64_t kFloatsInALine = 16;

// The access pattern of the `count` elements of a row of A. They come in runs of `run` elements,
// which are `step` apart within a run.
struct Walk {
  int64_t count;
  int64_t run;
  int64_t step;
  int64_t run_stride;
};

// B, stored in panels of kPanel columns. It is safe to read a panel's rows to the end of their last
// vector.
struct Panels {
  const float* data;
  int64_t columns;
  int64_t row_stride;
  int64_t panel_stride = kPanel;
};

// Pointers to at most kTileRows rows of A and of C. The rows of C may overlap, if the epilogue adds
// to C.
struct Tile {
  // `place(i)` gives the two pointers of row i.
  template <class Place>
  HWY_INLINE Tile(int64_t first, int64_t end, const Place& place)
      : rows(std::min<int64_t>(end - first, kTileRows)) {
    for (int r = 0; r < kTileRows; ++r)
      std::tie(a[r], c[r]) = place(first + std::min<int64_t>(r, rows - 1));
  }

  int64_t rows;
  std::array<const float*, kTileRows> a;
  std::array<float*, kTileRows> c;
};

// Prefetches a block of a matrix into the second-level cache, spread over a given number of calls,
// a few cache lines in each.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const float* block, int64_t rows, int64_t width, int64_t stride, int64_t calls)
      : row_(block),
        rows_(rows),
        width_(width + kFloatsInALine - 1),
        stride_(stride),
        lines_(CeilDiv(rows * CeilDiv(width_, kFloatsInALine), calls)) {}

  HWY_INLINE void Advance() {
    for (int64_t i = 0; i < lines_ && rows_ > 0; ++i) {
      __builtin_prefetch(row_ + at_, 0, 2);
      at_ += kFloatsInALine;
      if (at_ < width_) continue;
      at_ = 0;
      row_ += --rows_ > 0 ? stride_ : 0;
    }
  }

 private:
  const float* row_ = nullptr;
  int64_t rows_ = 0, width_ = 0, stride_ = 0, lines_ = 0, at_ = 0;
};

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyPanel(const Tile& tile, const Walk& walk, const Panels& panels,
                                int64_t column, const Epilogue& epilogue, Lookahead& ahead) {
  using V = Vector<float>;
  const Tag<float> d;
  V sums[kRows]
        [kVectors];  // NOLINT(modernize-avoid-c-arrays): a template would drop V's alignment.
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = hn::Zero(d);
      __builtin_prefetch(tile.c[r] + column + v * kLanes<float>, 1);
    }
  }

  const std::array<const float*, kTileRows> a = tile.a;
  const float* b = panels.data + column / kPanel * panels.panel_stride;
  const int64_t step = walk.step;
  const int64_t row_stride = panels.row_stride;
  for (int64_t left = walk.count, start = 0; left > 0; left -= walk.run, start += walk.run_stride) {
    ahead.Advance();
    const float* const end = b + std::min(left, walk.run) * row_stride;
    for (int64_t at = start; b != end; b += row_stride, at += step) {
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        const V number = hn::Set(d, a[r][at]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          sums[r][v] = hn::MulAdd(number, hn::LoadU(d, b + v * kLanes<float>), sums[r][v]);
      }
    }
  }

  const Epilogue then = epilogue;
  const int64_t last =
      std::min(panels.columns - column - (kVectors - 1) * kLanes<float>, kLanes<float>);
#pragma GCC unroll 6
  for (int r = 0; r < kRows; ++r) {
    if (r == tile.rows) return;
    float* const c = tile.c[r];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = column + v * kLanes<float>;
      const int64_t count = v + 1 < kVectors ? kLanes<float> : last;
      V value = hn::MulAdd(sums[r][v], hn::Set(d, then.alpha),
                           then.adds ? Load(c + at, count) : hn::Zero(d));
      if (then.bias != nullptr) value += Load(then.bias + at, count);
      if (then.rectifies) value = hn::IfThenZeroElse(value <= hn::Zero(d), value);
      Store(value, c + at, count);
    }
  }
}

// Computes the tile's rows of C, for all of B's columns.
template <int kVectors = kTileVectors>
HWY_INLINE void MultiplyTile(const Tile& tile, const Walk& walk, const Panels& panels,
                             const Epilogue& epilogue, Lookahead& ahead, int64_t column = 0) {
  for (; panels.columns - column > (kVectors - 1) * kLanes<float>; column += kPanel) {
    const auto multiply = tile.rows > 4   ? MultiplyPanel<kTileRows, kVectors>
                          : tile.rows > 2 ? MultiplyPanel<4, kVectors>
                                          : MultiplyPanel<2, kVectors>;
    multiply(tile, walk, panels, column, epilogue, ahead);
  }
  if constexpr (kVectors > 1)
    MultiplyTile<kVectors - 1>(tile, walk, panels, epilogue, ahead, column);
}

// Computes one column of the tile's rows of C, from that column of B. The walk must have whole runs
// with a step of 1, and the epilogue must neither scale nor add.
HWY_INLINE void MultiplyColumn(const Tile& tile, const Walk& walk, const float* b, int64_t column,
                               const Epilogue& epilogue) {
  const Tag<float> d;
  Vector<float> sums[kTileRows];  // NOLINT(modernize-avoid-c-arrays): as above.
#pragma GCC unroll 6
  for (auto& sum : sums) sum = hn::Zero(d);
  for (int64_t done = 0, start = 0; done < walk.count; done += walk.run, start += walk.run_stride) {
    ForVectors<float>(0, walk.run, [&](int64_t i, int64_t count) {
      const auto weights = Load(b + done + i, count);
#pragma GCC unroll 6
      for (int r = 0; r < kTileRows; ++r)
        sums[r] = hn::MulAdd(Load(tile.a[r] + start + i, count), weights, sums[r]);
    });
  }
  const float bias = epilogue.bias != nullptr ? epilogue.bias[column] : 0;
#pragma GCC unroll 6
  for (int r = 0; r < kTileRows; ++r) {
    const float value = hn::GetLane(hn::SumOfLanes(d, sums[r])) + bias;
    if (r < tile.rows) tile.c[r][column] = epilogue.rectifies && value <= 0 ? 0 : value;
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

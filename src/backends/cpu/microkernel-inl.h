// The innermost kernel of products and convolutions: a few rows of C, summed in registers. A's
// numbers are read one at a time, so they may lie anywhere. Included once for each target.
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

// The sums fill three quarters of the registers.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kLanes<float> >= 16 ? 4 : 2;
inline constexpr int64_t kPanel = kTileVectors * kLanes<float>;
inline constexpr int64_t kFloatsInALine = 16;

// Where the `count` numbers of a row of A lie: in runs of `run`, `step` apart within each.
struct Walk {
  int64_t count;
  int64_t run;
  int64_t step;
  int64_t run_stride;
};

// B, in panels of kPanel columns. A panel's rows can be read to the end of their last vector.
struct Panels {
  const float* data;
  int64_t columns;
  int64_t row_stride;
  int64_t panel_stride = kPanel;
};

// Up to kTileRows rows of A and of C. Those of C may overlap, if the epilogue adds.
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

// Fetches a block of a matrix into the second-level cache, a few lines at each of so many calls.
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

// The tile's rows of C, over all of B's columns.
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

// One column of the tile's rows of C, from that column of B. The walk has whole runs, of step 1,
// and the epilogue neither scales nor adds.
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

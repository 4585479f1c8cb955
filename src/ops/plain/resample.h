#pragma once

#include "ops/plain/loop.h"
#include "ops/resample.h"
#include "ops/window.h"

namespace lamina::plain {

template <class R>
struct TapList {
  explicit TapList(const AxisTaps& taps)
      : in(taps.in),
        out(taps.out()),
        starts(taps.starts.data<int32_t>()),
        positions(DataOrNull<int32_t>(taps.positions)),
        weights(DataOrNull<R>(taps.weights)) {}

  int64_t in, out;
  const int32_t* starts;
  const int32_t* positions;
  const R* weights;
};

// Calls `visit(pixel, weight)` for each pixel of the source that makes one pixel of the result.
template <class R, class Visit>
LAMINA_HOST_DEVICE void ForTaps(const TapList<R>& y, const TapList<R>& x, int64_t row,
                                int64_t column, const Visit& visit) {
  for (int32_t i = y.starts[row]; i < y.starts[row + 1]; ++i) {
    for (int32_t j = x.starts[column]; j < x.starts[column + 1]; ++j)
      visit(y.positions[i] * x.in + x.positions[j], y.weights[i] * x.weights[j]);
  }
}

template <class Loop, class T>
void Plain(const ResampleOp& op) {
  using R = Accumulator<T>;
  using Mode = ResampleOp::Mode;
  const Mode mode = op.mode;
  const TapList<R> y(op.y);
  const TapList<R> x(op.x);
  const int64_t inner = op.inner;
  const auto fill = static_cast<R>(op.fill);
  const T* from = op.from.data<T>();
  auto* argmax = DataOrNull<int32_t>(op.argmax);
  T* to = op.to.data<T>();
  Loop::Run(op.to.device(), op.to.size() / inner, inner,
            [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
              const Place at(pixel, y.out, x.out);
              const int64_t first = at.image * y.in * x.in * inner + c;
              R result = 0;
              int64_t taken = -1;
              ForTaps(y, x, at.row, at.column, [&](int64_t source, R weight) {
                const int64_t i = first + source * inner;
                const R value = Loop::Load(from + i);
                if (mode == Mode::kMax) {
                  if (taken >= 0 && !(value > result || std::isnan(value))) return;
                  result = value;
                } else if (mode == Mode::kWeightedSum || argmax[i] == at.row * x.out + at.column) {
                  result += weight * value;
                }
                taken = source;
              });
              Loop::Store(to + pixel * inner + c, taken < 0 ? fill : result);
              if (mode == Mode::kMax) argmax[pixel * inner + c] = static_cast<int32_t>(taken);
            });
}

}  // namespace lamina::plain

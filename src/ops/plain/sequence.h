#pragma once

#include "ops/plain/loop.h"
#include "ops/sequence.h"

namespace lamina::plain {

template <class Loop>
void FindLengths(const LengthsOp& op) {
  const int64_t steps = op.ids.shape().row_size();
  const int32_t padding = op.padding;
  const auto* ids = op.ids.data<int32_t>();
  auto* lengths = op.lengths.data<int32_t>();
  Loop::Run(op.key().device(), op.lengths.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t) {
    int64_t length = steps;
    while (length > 0 && ids[row * steps + length - 1] == padding) --length;
    lengths[row] = static_cast<int32_t>(length);
  });
}

template <class Loop, class T>
void Plain(const AddPositionsOp& op) {
  const StepInfo* step = op.step;
  const int64_t steps = op.y.shape()[1];
  const int64_t last = op.table.shape()[0] - 1;
  const int64_t width = op.table.shape()[1];
  const T* x = op.x.data<T>();
  const T* table = op.table.data<T>();
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), op.y.size() / width, width,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t i) {
              const int64_t position = (step != nullptr ? step->step : 0) + line % steps;
              Loop::Store(y + line * width + i,
                          Loop::Load(x + line * width + i) +
                              Loop::Load(table + (position < last ? position : last) * width + i));
            });
}

// For any method but the mean: the step whose value is taken. `x` is at a row's first step.
template <class Loop, class T>
LAMINA_HOST_DEVICE int64_t PooledStep(TimePooling method, const T* x, int64_t length,
                                      int64_t width) {
  if (method != TimePooling::kMax) return method == TimePooling::kFirst ? 0 : length - 1;
  int64_t best = 0;
  for (int64_t step = 1; step < length; ++step) {
    const Accumulator<T> value = Loop::Load(x + step * width);
    if (value > Loop::Load(x + best * width) || std::isnan(value)) best = step;
  }
  return best;
}

template <class Loop, class T>
void Plain(const TimePoolingOp& op) {
  using R = Accumulator<T>;
  const TimePooling method = op.method;
  const int64_t steps = op.x.shape()[1];
  const int64_t width = op.y.shape().row_size();
  const auto* lengths = DataOrNull<int32_t>(op.lengths);
  const T* x = op.x.data<T>();
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), op.y.shape()[0], width, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
    const int64_t length = RealSteps(lengths, row, steps);
    const T* own = x + row * steps * width + i;
    R value = 0;
    if (length > 0 && method == TimePooling::kMean) {
      for (int64_t step = 0; step < length; ++step) value += Loop::Load(own + step * width);
      value /= static_cast<R>(length);
    } else if (length > 0) {
      value = Loop::Load(own + PooledStep<Loop>(method, own, length, width) * width);
    }
    Loop::Store(y + row * width + i, value);
  });
}

template <class Loop, class T>
void Plain(const TimePoolingGradientOp& op) {
  using R = Accumulator<T>;
  const TimePooling method = op.method;
  const int64_t steps = op.dx.shape()[1];
  const int64_t width = op.dy.shape().row_size();
  const auto* lengths = DataOrNull<int32_t>(op.lengths);
  const T* x = DataOrNull<T>(op.x);
  const T* dy = op.dy.data<T>();
  T* dx = op.dx.data<T>();
  op.dx.Zero();
  Loop::Run(
      op.dx.device(), op.dy.shape()[0], width, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
        const int64_t length = RealSteps(lengths, row, steps);
        const int64_t first = row * steps * width + i;
        const R gradient = Loop::Load(dy + row * width + i);
        if (method == TimePooling::kMean) {
          for (int64_t step = 0; step < length; ++step)
            Loop::Store(dx + first + step * width, gradient / static_cast<R>(length));
        } else if (length > 0) {
          const T* own = x != nullptr ? x + first : nullptr;
          Loop::Store(dx + first + PooledStep<Loop>(method, own, length, width) * width, gradient);
        }
      });
}

template <class Loop, class T>
void Plain(const RealStepsOp& op) {
  const bool reverses = op.reverses;
  const int64_t steps = op.y.shape()[1];
  const int64_t width = op.y.shape().row_size() / steps;
  const auto* lengths = DataOrNull<int32_t>(op.lengths);
  const T* x = op.x.data<T>();
  T* y = op.y.data<T>();
  Loop::Run(
      op.y.device(), op.y.size() / width, width, [=] LAMINA_HOST_DEVICE(int64_t line, int64_t i) {
        const int64_t step = line % steps;
        const int64_t length = RealSteps(lengths, line / steps, steps);
        const int64_t from = reverses ? line - step + length - 1 - step : line;
        Loop::Store(y + line * width + i, step < length ? Loop::Load(x + from * width + i) : 0);
      });
}

}  // namespace lamina::plain

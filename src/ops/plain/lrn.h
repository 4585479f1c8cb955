#pragma once

#include "ops/lrn.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

// Channel c's sum takes size / 2 channels before it, and (size - 1) / 2 after it.
template <class Loop, class T, class R = Accumulator<T>>
LAMINA_HOST_DEVICE R LrnBase(const LrnTask& task, const T* pixel, int64_t c) {
  R squares = 0;
  for (int64_t j = c > task.size / 2 ? c - task.size / 2 : 0;
       j <= c + (task.size - 1) / 2 && j < task.channels; ++j) {
    squares += Loop::Load(pixel + j) * Loop::Load(pixel + j);
  }
  return static_cast<R>(task.k) +
         static_cast<R>(task.alpha / static_cast<double>(task.size)) * squares;
}
template <class R>
LAMINA_HOST_DEVICE R LrnFactor(const LrnTask& task, R base) {
  return task.beta == 0.75 ? 1 / std::sqrt(base * std::sqrt(base))
                           : std::pow(base, static_cast<R>(-task.beta));
}

template <class Loop, class T>
void Plain(const LrnOp& op) {
  const LrnTask task = op.task;
  const T* x = op.x.data<T>();
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), op.y.size() / task.channels, task.channels,
            [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
              const int64_t i = pixel * task.channels + c;
              Loop::Store(y + i,
                          Loop::Load(x + i) * LrnFactor(task, LrnBase<Loop>(task, x + i - c, c)));
            });
}

template <class Loop, class T>
void Plain(const LrnGradientOp& op) {
  using R = Accumulator<T>;
  Device& device = op.dx.device();
  const LrnTask task = op.task;
  const int64_t pixels = op.dx.size() / task.channels;
  const T* x = op.x.data<T>();
  const T* dy = op.dy.data<T>();
  T* dx = op.dx.data<T>();
  R* direct = op.scratch.data<R>();
  R* through_sum = direct + pixels * task.channels;
  Loop::Run(device, pixels, task.channels, [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
    const int64_t i = pixel * task.channels + c;
    const R base = LrnBase<Loop>(task, x + i - c, c);
    direct[i] = Loop::Load(dy + i) * LrnFactor(task, base);
    through_sum[i] = direct[i] * Loop::Load(x + i) / base;
  });
  const auto slope = static_cast<R>(2 * task.alpha * task.beta / static_cast<double>(task.size));
  const int64_t before = (task.size - 1) / 2;
  Loop::Run(device, pixels, task.channels, [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
    const int64_t i = pixel * task.channels + c;
    R sum = 0;
    for (int64_t j = c > before ? c - before : 0; j <= c + task.size / 2 && j < task.channels;
         ++j) {
      sum += through_sum[i - c + j];
    }
    Loop::Store(dx + i, direct[i] - slope * Loop::Load(x + i) * sum);
  });
}

}  // namespace lamina::plain

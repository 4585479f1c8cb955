#pragma once

#include "ops/plain/loop.h"
#include "ops/pooling.h"

namespace lamina::plain {

// The first maximum is taken, and a NaN beats any number.
template <class Loop, class T>
void Plain(const PoolingOp& op) {
  using R = Accumulator<T>;
  const PoolingTask task = op.task;
  const T* x = op.x.data<T>();
  T* y = op.y.data<T>();
  auto* argmax = DataOrNull<int32_t>(op.argmax);
  const Window w = task.window;
  Loop::Run(op.y.device(), w.images * w.out_pixels(), w.channels,
            [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
              const Place at(pixel, w.y.out, w.x.out);
              R result = task.average ? 0 : -INFINITY;
              int64_t argmax_index = w.y.Begin(at.row) * w.x.in + w.x.Begin(at.column);
              for (int64_t row = w.y.Begin(at.row); row < w.y.End(at.row); ++row) {
                for (int64_t column = w.x.Begin(at.column); column < w.x.End(at.column); ++column) {
                  const R value = Loop::Load(x + w.In(at.image, row, column) + c);
                  if (task.average) {
                    result += value;
                  } else if (value > result || std::isnan(value)) {
                    result = value;
                    argmax_index = row * w.x.in + column;
                  }
                }
              }
              if (task.average) result /= static_cast<R>(task.Counted(at.row, at.column));
              Loop::Store(y + pixel * w.channels + c, result);
              if (argmax != nullptr)
                argmax[pixel * w.channels + c] = static_cast<int32_t>(argmax_index);
            });
}

// The gradient of a global average.
template <class Loop, class T>
void SpreadEvenly(Device& device, Window w, const T* dy, T* dx) {
  using R = Accumulator<T>;
  Loop::Run(device, w.images * w.in_pixels(), w.channels,
            [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
              const R all = Loop::Load(dy + pixel / w.in_pixels() * w.channels + c);
              Loop::Store(dx + pixel * w.channels + c, all / static_cast<R>(w.in_pixels()));
            });
}

template <class Loop, class T>
void Plain(const PoolingGradientOp& op) {
  using R = Accumulator<T>;
  Device& device = op.dx.device();
  const PoolingTask task = op.task;
  const T* dy = op.dy.data<T>();
  const auto* argmax = DataOrNull<int32_t>(op.argmax);
  T* dx = op.dx.data<T>();
  const Window w = task.window;
  if (task.average && w.y.whole() && w.x.whole()) return SpreadEvenly<Loop>(device, w, dy, dx);
  Loop::Run(device, w.images * w.in_pixels(), w.channels,
            [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t c) {
              const Place at(pixel, w.y.in, w.x.in);
              const int64_t top = w.y.FirstWindow(at.row);
              const int64_t bottom = w.y.EndWindow(at.row);
              const int64_t left = w.x.FirstWindow(at.column);
              const int64_t right = w.x.EndWindow(at.column);
              R sum = 0;
              for (int64_t row = top; row < bottom; ++row) {
                for (int64_t column = left; column < right; ++column) {
                  const int64_t i = w.Out(at.image, row, column) + c;
                  if (task.average) {
                    sum += Loop::Load(dy + i) / static_cast<R>(task.Counted(row, column));
                  } else if (argmax[i] == at.row * w.x.in + at.column) {
                    sum += Loop::Load(dy + i);
                  }
                }
              }
              Loop::Store(dx + pixel * w.channels + c, sum);
            });
}

}  // namespace lamina::plain

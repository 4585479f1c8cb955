#pragma once

#include "ops/plain/loop.h"
#include "ops/squared_error.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const SquaredErrorOp& op) {
  const StepInfo* step = op.step;
  const int64_t width = op.x.shape().row_size();
  const T* x = op.x.data<T>();
  const T* t = op.targets.data<T>();
  for (Metric* metric : {op.loss, op.squares}) {
    const double scale = metric == op.loss ? op.scale : 1;
    Loop::Sum(op.x.device(), op.x.size(), metric, [=] LAMINA_HOST_DEVICE(int64_t i) {
      return i < step->rows * width ? Metric{scale * (x[i] - t[i]) * (x[i] - t[i]), 1} : Metric{};
    });
  }
}

template <class Loop, class T>
void Plain(const SquaredErrorGradientOp& op) {
  const StepInfo* step = op.step;
  const int64_t width = op.x.shape().row_size();
  const auto factor = static_cast<T>(op.factor);
  const T* x = op.x.data<T>();
  const T* t = op.targets.data<T>();
  T* dx = op.dx.data<T>();
  Loop::Run(op.dx.device(), op.dx.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    const int64_t count = step->rows * width;
    dx[i] = i < count ? factor / static_cast<T>(count) * (x[i] - t[i]) : 0;
  });
}

}  // namespace lamina::plain

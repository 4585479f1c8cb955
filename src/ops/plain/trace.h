#pragma once

#include "ops/plain/loop.h"
#include "ops/trace.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const TraceOp& op) {
  const TraceTask task = op.task;
  const T* x = op.x.data<T>();
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), task.outputs(), 1, [=] LAMINA_HOST_DEVICE(int64_t output, int64_t) {
    Accumulator<T> sum = 0;
    for (int64_t i = 0; i < task.length; ++i)
      sum += Loop::Load(x + task.Start(output) + i * task.stride());
    Loop::Store(y + output, sum);
  });
}

template <class Loop, class T>
void Plain(const TraceGradientOp& op) {
  const TraceTask task = op.task;
  const T* dy = op.dy.data<T>();
  T* dx = op.dx.data<T>();
  op.dx.Zero();
  Loop::Run(op.dx.device(), task.outputs(), task.length,
            [=] LAMINA_HOST_DEVICE(int64_t output, int64_t i) {
              dx[task.Start(output) + i * task.stride()] = dy[output];
            });
}

}  // namespace lamina::plain

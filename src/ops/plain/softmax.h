#pragma once

#include "ops/plain/loop.h"
#include "ops/softmax.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const SoftmaxOp& op) {
  using R = Accumulator<T>;
  const SoftmaxTask task = op.task;
  const T* x = op.x.data<T>();
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), task.outer, task.inner,
            [=] LAMINA_HOST_DEVICE(int64_t outer, int64_t inner) {
              const int64_t first = outer * task.length * task.inner + inner;
              const int64_t end = first + task.length * task.inner;
              R largest = -INFINITY;
              R sum = 0;
              for (int64_t i = first; i < end; i += task.inner)
                largest = std::fmax(largest, Loop::Load(x + i));
              for (int64_t i = first; i < end; i += task.inner)
                sum += std::exp(Loop::Load(x + i) - largest);
              for (int64_t i = first; i < end; i += task.inner) {
                const R shifted = Loop::Load(x + i) - largest;
                Loop::Store(y + i, task.log ? shifted - std::log(sum) : std::exp(shifted) / sum);
              }
            });
}

template <class Loop, class T>
void Plain(const SoftmaxGradientOp& op) {
  using R = Accumulator<T>;
  const SoftmaxTask task = op.task;
  const T* y = op.y.data<T>();
  const T* dy = op.dy.data<T>();
  T* dx = op.dx.data<T>();
  Loop::Run(op.dx.device(), task.outer, task.inner,
            [=] LAMINA_HOST_DEVICE(int64_t outer, int64_t inner) {
              const int64_t first = outer * task.length * task.inner + inner;
              const int64_t end = first + task.length * task.inner;
              R sum = 0;
              for (int64_t i = first; i < end; i += task.inner)
                sum += Loop::Load(dy + i) * (task.log ? 1 : Loop::Load(y + i));
              for (int64_t i = first; i < end; i += task.inner) {
                const R output = Loop::Load(y + i);
                Loop::Store(dx + i, task.log ? Loop::Load(dy + i) - std::exp(output) * sum
                                             : output * (Loop::Load(dy + i) - sum));
              }
            });
}

}  // namespace lamina::plain

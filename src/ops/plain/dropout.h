#pragma once

#include "ops/dropout.h"
#include "ops/plain/loop.h"
#include "runtime/step_random.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const DropoutOp& op) {
  const Random random = op.random;
  const StepInfo* step = op.step;
  const int64_t width = op.x.shape().row_size();
  const auto ratio = static_cast<float>(op.ratio);
  const auto scale = static_cast<Accumulator<T>>(1 / (1 - op.ratio));
  const T* x = op.x.data<T>();
  const T* addend = DataOrNull<T>(op.addend);
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), op.y.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    Loop::Store(y + i,
                Loop::Load(x + i) * (DrawsOf(random, *step, width).Uniform(i) < ratio ? 0 : scale) +
                    (addend != nullptr ? Loop::Load(addend + i) : 0));
  });
}

}  // namespace lamina::plain

#pragma once

#include "ops/average.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const AverageOp& op) {
  const double most = op.decay;
  const bool warmup = op.warmup;
  const StepRecord* step = op.step;
  const T* values = op.values.data<T>();
  T* average = op.average.data<T>();
  Loop::Run(op.key().device(), 1, op.average.size(), [=] LAMINA_HOST_DEVICE(int64_t, int64_t i) {
    const auto earlier = static_cast<double>(step->update - 1);
    const double warm = (1 + earlier) / (10 + earlier);
    const auto taken = static_cast<T>(1 - (warmup && warm < most ? warm : most));
    average[i] = earlier == 0 ? values[i] : average[i] + taken * (values[i] - average[i]);
  });
}

}  // namespace lamina::plain

#pragma once

#include "ops/plain/loop.h"
#include "ops/reduce.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const SumRowsOp& op) {
  const int64_t width = op.sums.size();
  const int64_t rows = op.x.size() / width;
  const T* x = op.x.data<T>();
  auto* sums = op.sums.data<Accumulator<T>>();
  Loop::Run(op.x.device(), width, 1, [=] LAMINA_HOST_DEVICE(int64_t column, int64_t) {
    double sum = 0;
    for (int64_t row = 0; row < rows; ++row) sum += Loop::Load(x + row * width + column);
    sums[column] = static_cast<Accumulator<T>>(sum);
  });
}

template <class Loop, class T, class Out>
void ReduceInto(const ReduceOp& op) {
  const Combiner combine{op.reduction};
  const Strides outputs = op.outputs;
  const Strides terms = op.terms;
  const T* x = op.x.data<T>();
  Out* y = op.y.data<Out>();
  Loop::Run(op.x.device(), outputs.count, 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    const T* first = x + outputs.At(i).a;
    double total = combine.start();
    for (int64_t term = 0; term < terms.count; ++term)
      total = combine(total, Loop::Load(first + terms.At(term).a));
    Loop::Store(y + i, static_cast<Accumulator<Out>>(combine.Finish(total, terms.count)));
  });
}

template <class Loop, class T>
void Plain(const ReduceOp& op) {
  Dispatch<T, Accumulator<T>>(op.y.dtype(), [&]<class Out>() { ReduceInto<Loop, T, Out>(op); });
}

}  // namespace lamina::plain

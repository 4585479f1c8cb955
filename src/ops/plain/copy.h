#pragma once

#include "ops/copy.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const CopyRunsOp& op) {
  const Runs runs = op.runs;
  const T* from = DataOrNull<T>(op.from);
  T* to = op.to.data<T>();
  const bool adds = op.adds;
  Loop::Run(op.to.device(), runs.rows, runs.width, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
    const T value = from != nullptr ? from[row * runs.from_stride + i] : T{};
    T* place = to + row * runs.to_stride + i;
    if (adds) return Loop::Store(place, Loop::Load(place) + Loop::Load(&value));
    *place = value;
  });
}

template <class Loop, class T, class Out>
void TransposeInto(const TransposeOp& op) {
  const int64_t rows = op.rows;
  const int64_t columns = op.columns;
  const T* from = op.from.data<T>();
  Out* to = op.to.data<Out>();
  Loop::Run(op.to.device(), op.from.size() / rows, rows,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t row) {
              Loop::Store(
                  to + line * rows + row,
                  Loop::Load(from + (line / columns * rows + row) * columns + line % columns));
            });
}

template <class Loop, class T>
void Plain(const TransposeOp& op) {
  Dispatch<T, Accumulator<T>>(op.to.dtype(), [&]<class Out>() { TransposeInto<Loop, T, Out>(op); });
}

}  // namespace lamina::plain

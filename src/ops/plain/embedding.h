#pragma once

#include "ops/embedding.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class T, class Id>
void LookUpRows(const LookUpOp& op) {
  const int64_t vocabulary = op.vocabulary;
  const int64_t width = op.y.size() / op.ids.size();
  const Id* ids = op.ids.data<Id>();
  const T* table = DataOrNull<T>(op.table);
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), op.ids.size(), width, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
    const Id id = ids[row];
    const int64_t whole =
        id >= 0 && id < static_cast<Id>(vocabulary) ? static_cast<int64_t>(id) : 0;
    const Accumulator<T> value =
        table != nullptr ? Loop::Load(table + whole * width + i) : i == whole;
    Loop::Store(y + row * width + i, static_cast<Id>(whole) == id ? value : NAN);
  });
}

template <class Loop, class T>
void Plain(const LookUpOp& op) {
  Dispatch<int32_t, Accumulator<T>>(op.ids.dtype(),
                                    [&]<class Id>() { LookUpRows<Loop, T, Id>(op); });
}

template <class Loop, class T, class Id>
void SumRowsById(const SumByIdOp& op) {
  const int64_t count = op.ids.size();
  const int64_t width = op.sums.shape()[1];
  const Id* ids = op.ids.data<Id>();
  const T* dy = op.dy.data<T>();
  auto* sums = op.sums.data<Accumulator<T>>();
  Loop::Run(op.dy.device(), op.sums.shape()[0], width,
            [=] LAMINA_HOST_DEVICE(int64_t id, int64_t column) {
              Accumulator<T> sum = 0;
              for (int64_t row = 0; row < count; ++row) {
                if (ids[row] == static_cast<Id>(id)) sum += Loop::Load(dy + row * width + column);
              }
              sums[id * width + column] = sum;
            });
}

template <class Loop, class T>
void Plain(const SumByIdOp& op) {
  Dispatch<int32_t, Accumulator<T>>(op.ids.dtype(),
                                    [&]<class Id>() { SumRowsById<Loop, T, Id>(op); });
}

}  // namespace lamina::plain

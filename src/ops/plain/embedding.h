#pragma once

#include "ops/embedding.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const LookUpOp& op) {
  const int64_t vocabulary = op.vocabulary;
  const int64_t width = op.y.size() / op.ids.size();
  const auto* ids = op.ids.data<int32_t>();
  const T* table = DataOrNull<T>(op.table);
  T* y = op.y.data<T>();
  const int64_t padding = op.padding ? *op.padding : INT64_MIN;
  Loop::Run(op.y.device(), op.ids.size(), width, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
    const bool known = ids[row] >= 0 && ids[row] < vocabulary;
    const int64_t id = known ? ids[row] : 0;
    const Accumulator<T> value = table != nullptr ? Loop::Load(table + id * width + i) : i == id;
    Loop::Store(y + row * width + i, ids[row] == padding ? 0 : known ? value : NAN);
  });
}

template <class Loop, class T>
void Plain(const SumByIdOp& op) {
  const int64_t count = op.ids.size();
  const int64_t width = op.sums.shape()[1];
  const auto* ids = op.ids.data<int32_t>();
  const T* dy = op.dy.data<T>();
  auto* sums = op.sums.data<Accumulator<T>>();
  Loop::Run(op.dy.device(), op.sums.shape()[0], width,
            [=] LAMINA_HOST_DEVICE(int64_t id, int64_t column) {
              Accumulator<T> sum = 0;
              for (int64_t row = 0; row < count; ++row) {
                if (ids[row] == id) sum += Loop::Load(dy + row * width + column);
              }
              sums[id * width + column] = sum;
            });
}

}  // namespace lamina::plain

#pragma once

#include "ops/integers.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class From>
LAMINA_HOST_DEVICE int32_t ToInteger(From value) {
  if constexpr (std::is_integral_v<From>) {
    return value;
  } else {
    const bool fits = value >= From{INT32_MIN} && value < -From{INT32_MIN};
    return fits && value == std::floor(value) ? static_cast<int32_t>(value) : -1;
  }
}

template <class Loop, class T>
void Plain(const ToIntegersOp& op) {
  const T* from = op.from.data<T>();
  auto* to = op.to.data<int32_t>();
  Loop::Run(op.to.device(), op.to.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    to[i] = ToInteger(Loop::Load(from + i));
  });
}

template <class Loop, class T>
void Plain(const FromIntegersOp& op) {
  const auto* from = op.from.data<int32_t>();
  T* to = op.to.data<T>();
  Loop::Run(op.to.device(), op.to.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    Loop::Store(to + i, static_cast<Accumulator<T>>(from[i]));
  });
}

template <class Loop, class From>
void GatherIntegersFrom(const GatherIntegersOp& op) {
  const RowOrder order = op.order;
  const StepInfo* step = op.step;
  const int64_t count = op.rows.size();
  auto* rows = op.rows.data<int64_t>();
  Loop::Run(op.rows.device(), count, 1,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t) { rows[row] = order.RowOf(*step, row); });

  const int64_t width = op.batch.features.shape().row_size();
  const int64_t words = op.batch.labels.bytes() / count / 4;  // In a label.
  const int64_t data_width = op.data.features.shape().row_size();
  const int64_t data_words = op.data.labels.bytes() / op.data.features.shape()[0] / 4;
  const From* data = op.data.features.data<From>();
  const auto* all_labels = static_cast<const uint32_t*>(op.data.labels.raw());
  auto* batch = op.batch.features.data<int32_t>();
  auto* labels = static_cast<uint32_t*>(op.batch.labels.raw());
  Loop::Run(op.rows.device(), count, width > words ? width : words,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
              if (i < width) batch[row * width + i] = ToInteger(data[rows[row] * data_width + i]);
              if (i < words) labels[row * words + i] = all_labels[rows[row] * data_words + i];
            });
}

template <class Loop>
void GatherIntegers(const GatherIntegersOp& op) {
  Dispatch<uint8_t, int32_t, float, double>(
      op.data.features.dtype(), [&]<class From>() { GatherIntegersFrom<Loop, From>(op); });
}

}  // namespace lamina::plain

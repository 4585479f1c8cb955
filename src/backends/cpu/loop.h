// The CPU's Loop; see ops/portable/portable.h.
#pragma once

#include "base/parallel.h"
#include "ops/portable/portable.h"

namespace lamina::cpu {

struct Loop {
  template <class Work>
  static void Dispatch(DType dtype, const Work& work) {
    DispatchFullPrecision(dtype, work);
  }
  template <class T>
  static T Load(const T* from) {
    return *from;
  }
  template <class T>
  static void Store(T* to, portable::Accumulator<T> value) {
    *to = value;
  }

  template <class Work>
  static void Run(Device&, int64_t rows, int64_t width, const Work& work) {
    ParallelFor(rows, width, [&](int64_t begin, int64_t end) {
      const Work own = work;  // No store can alias what it captured.
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t column = 0; column < width; ++column) own(row, column);
      }
    });
  }

  template <class Term>
  static void Sum(Device&, int64_t count, Metric* metric, const Term& term) {
    ParallelFor(kMetricSlots, count / kMetricSlots, [&](int64_t begin, int64_t end) {
      for (int64_t slot = begin; slot < end; ++slot) {
        for (int64_t i = count * slot / kMetricSlots; i < count * (slot + 1) / kMetricSlots; ++i) {
          const Metric part = term(i);
          metric[slot].Add(part.sum, part.count);
        }
      }
    });
  }
};

}  // namespace lamina::cpu

#pragma once

#include <cmath>

#include "lamina/ops.h"
#include "ops/kernel.h"
#include "ops/strides.h"

namespace lamina {

// Sees x as rows that are as long as `sums`, and adds them up.
struct SumRowsOp {
  static constexpr const char* kName = "sum_rows";

  const Blob& x;
  const Blob& sums;  // Of the master dtype.

  const Blob& key() const { return x; }
};

struct ReduceOp {
  static constexpr const char* kName = "reduce";

  ops::Reduction reduction;
  Strides outputs;  // Where in x the terms of each element of y start.
  Strides terms;    // Where each term lies from there.
  const Blob& x;
  const Blob& y;  // It may have the master dtype.

  const Blob& key() const { return x; }
};

// A reduction's initial value and combining function. A NaN propagates through a maximum or a
// minimum, as it does through a sum.
struct Combiner {
  LAMINA_HOST_DEVICE double start() const {
    return reduction == ops::Reduction::kMax   ? -HUGE_VAL
           : reduction == ops::Reduction::kMin ? HUGE_VAL
                                               : 0;
  }
  LAMINA_HOST_DEVICE double operator()(double a, double b) const {
    if (reduction == ops::Reduction::kMax) return a > b || std::isnan(a) ? a : b;
    if (reduction == ops::Reduction::kMin) return a < b || std::isnan(a) ? a : b;
    return a + b;
  }
  LAMINA_HOST_DEVICE double Finish(double total, int64_t count) const {
    return reduction == ops::Reduction::kMean ? total / static_cast<double>(count) : total;
  }

  ops::Reduction reduction;
};

}  // namespace lamina

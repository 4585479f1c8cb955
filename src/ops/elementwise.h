// Element-wise ops. An output may be the same blob as an input that is read in the same order.
#pragma once

#include "lamina/ops.h"
#include "ops/kernel.h"
#include "ops/strides.h"

namespace lamina {

// Rounds to nearest, between any floating-point types.
struct ConvertOp {
  static constexpr const char* kName = "convert";

  const Blob& from;
  const Blob& to;

  const Blob& key() const { return to; }
};

struct AddOp {
  static constexpr const char* kName = "add";

  const Blob& a;
  const Blob& b;
  const Blob& sum;

  const Blob& key() const { return sum; }
};

struct UnaryOp {
  static constexpr const char* kName = "unary";

  ops::Unary function;
  Strides strides;  // The strides of x, as operand a.
  const Blob& x;
  const Blob& y;

  const Blob& key() const { return y; }
};

struct BinaryOp {
  static constexpr const char* kName = "binary";

  ops::Binary function;
  Strides strides;
  const Blob& a;
  const Blob& b;  // If it is empty, `scalar` takes its place.
  const Blob& y;
  double scalar = 0;

  const Blob& key() const { return y; }
};

// Multiplies or divides in place by a number that changes from step to step. If that is 0, so is
// the result.
struct WeighOp {
  static constexpr const char* kName = "weigh";

  const double* weight;  // On the device.
  bool divides;
  const Blob& values;

  const Blob& key() const { return values; }
};

}  // namespace lamina

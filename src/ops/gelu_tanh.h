#pragma once

#include <numbers>

#include "ops/kernel.h"

namespace lamina {

// GELU by its tanh approximation. (1 + tanh(u)) / 2 is sigmoid(2 u), which costs less, so
//   y = x sigmoid(x (kLinear + kCubic x^2))
// Given dy, the result is x's gradient in place of y.
struct GeluTanhOp {
  static constexpr const char* kName = "gelu_tanh";
  static constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = 0.044715 * kLinear;

  const Blob& x;
  const Blob& dy;
  const Blob& result;

  const Blob& key() const { return result; }
};

}  // namespace lamina

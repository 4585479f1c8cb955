// The element-wise functions and their gradients, for one value.
#pragma once

#include <numbers>

#include "backends/cuda/kernels/common.cuh"
#include "ops/activation.h"

namespace lamina::cuda {

// The hardware's fast division is accurate to two units in the last place of a float.
template <class W>
__device__ inline W Quotient(W a, W b) {
  if constexpr (std::is_same_v<W, float>) return __fdividef(a, b);
  return a / b;
}

template <class T>
__device__ inline Wide<T> Sigmoid(Wide<T> x) {
  const Wide<T> small = ExpFor<T>(-std::abs(x));
  return Quotient<Wide<T>>(x < 0 ? small : 1, 1 + small);
}

// ln(1 + e) for e in [0, 1], computed as 2 atanh(e / (2 + e)). With the library's log1pf, the
// kernel would be bound by arithmetic and not by memory.
template <class T>
__device__ inline Wide<T> LogOnePlus(Wide<T> e) {
  if constexpr (std::is_same_v<T, double>) return std::log1p(e);
  constexpr int kLastPower = sizeof(T) == 2 ? 9 : 15;
  const Wide<T> s = Quotient<Wide<T>>(e, 2 + e);
  Wide<T> series = 0;
#pragma unroll
  for (int power = kLastPower; power > 0; power -= 2) series = series * (s * s) + 2.0F / power;
  return s * series;
}

// The standard normal distribution at a point. For 16-bit results, it is formula 26.2.17 of
// Abramowitz and Stegun, whose error is below 1e-7 and which costs a third as much.
template <class T>
struct Normal {
  using W = Wide<T>;

  __device__ explicit Normal(W x)
      : density(W{std::numbers::inv_sqrtpi / std::numbers::sqrt2} * ExpFor<T>(x * x * W{-0.5})) {
    if constexpr (sizeof(T) == 2) {
      const W t = __fdividef(1, fmaf(fabsf(x), 0.2316419F, 1));
      W series = 1.330274429F;
#pragma unroll
      for (const W term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F})
        series = fmaf(series, t, term);
      const W tail = density * t * series;
      cdf = x < 0 ? tail : 1 - tail;
    } else {
      cdf = normcdf(x);
    }
  }

  W density, cdf;
};

template <Activation::Kind kKind, class T>
struct Function {
  using Kind = Activation::Kind;
  using W = Wide<T>;

  __device__ W operator()(int64_t, W x) const {
    if (kKind == Kind::kRelu) return x <= 0 ? 0 : x;
    if (kKind == Kind::kLeakyRelu) return x < 0 ? x * parameter : x;
    if (kKind == Kind::kSigmoid) return Sigmoid<T>(x);
    if (kKind == Kind::kTanh) return std::tanh(x);
    if (kKind == Kind::kScaledTanh)
      return W{kScaledTanhHeight} * std::tanh(W{kScaledTanhSlope} * x);
    if (kKind == Kind::kSoftRelu || kKind == Kind::kSoftReluByOutput) {
      // max(c, 0) + ln(1 + exp(-|c|)), in which nothing overflows.
      const W size = std::abs(x) > parameter ? parameter : std::abs(x);
      return (x > 0 ? size : 0) + LogOnePlus<T>(ExpFor<T>(-size));
    }
    return kKind == Kind::kGelu ? x * Normal<T>(x).cdf : x;
  }

  // The gradient. `v` is the input or the output, as Activation::gradient_reads_input says.
  __device__ W operator()(int64_t, W v, W dy) const {
    constexpr W kPeakSlope = kScaledTanhSlope * kScaledTanhHeight;
    constexpr W kFlattening = kScaledTanhSlope / kScaledTanhHeight;
    if (kKind == Kind::kRelu) return v <= 0 ? 0 : dy;
    if (kKind == Kind::kLeakyRelu) return v > 0 ? dy : dy * parameter;
    if (kKind == Kind::kSigmoid) return dy * v * (1 - v);
    if (kKind == Kind::kTanh) return dy * (1 - v * v);
    if (kKind == Kind::kScaledTanh) return dy * (kPeakSlope - kFlattening * v * v);
    if (kKind == Kind::kSoftRelu) return std::abs(v) > parameter ? 0 : dy * Sigmoid<T>(v);
    if (kKind == Kind::kSoftReluByOutput) return std::abs(v) < parameter ? -dy * std::expm1(-v) : 0;
    if (kKind != Kind::kGelu) return dy;
    const Normal<T> normal(v);
    return dy * (normal.cdf + v * normal.density);
  }

  W parameter;
};

}  // namespace lamina::cuda

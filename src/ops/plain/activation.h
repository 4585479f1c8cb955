#pragma once

#include <numbers>

#include "ops/activation.h"
#include "ops/plain/loop.h"
#include "ops/plain/reduce.h"

namespace lamina::plain {

template <class R>
LAMINA_HOST_DEVICE R NormalCdf(R x) {
  return std::erfc(-x * static_cast<R>(1 / std::numbers::sqrt2)) / 2;
}

template <class R>
LAMINA_HOST_DEVICE R Activated(const Activation& f, R x) {
  using Kind = Activation::Kind;
  const auto parameter = static_cast<R>(f.parameter);
  switch (f.kind) {
    case Kind::kIdentity:
      break;
    case Kind::kRelu:
      return x <= 0 ? 0 : x;
    case Kind::kLeakyRelu:
      return x < 0 ? x * parameter : x;
    case Kind::kSigmoid:
      return Sigmoid(x);
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kScaledTanh:
      return static_cast<R>(kScaledTanhHeight) * std::tanh(static_cast<R>(kScaledTanhSlope) * x);
    case Kind::kSoftRelu:
    case Kind::kSoftReluByOutput: {
      const R size = std::abs(x) > parameter ? parameter : std::abs(x);
      return (x > 0 ? size : 0) + std::log1p(std::exp(-size));
    }
    case Kind::kGelu:
      return x * NormalCdf(x);
  }
  return x;
}

// `v` is the input or the output, as Activation::gradient_reads_input says.
template <class R>
LAMINA_HOST_DEVICE R Derivative(const Activation& f, R v) {
  using Kind = Activation::Kind;
  constexpr auto kPeakDensity = static_cast<R>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  const auto parameter = static_cast<R>(f.parameter);
  switch (f.kind) {
    case Kind::kIdentity:
      break;
    case Kind::kRelu:
      return v <= 0 ? 0 : 1;
    case Kind::kLeakyRelu:
      return v > 0 ? 1 : parameter;
    case Kind::kSigmoid:
      return v * (1 - v);
    case Kind::kTanh:
      return 1 - v * v;
    case Kind::kScaledTanh:
      return static_cast<R>(kScaledTanhSlope * (kScaledTanhHeight - v * v / kScaledTanhHeight));
    case Kind::kSoftRelu:
      return std::abs(v) > parameter ? 0 : Sigmoid(v);
    case Kind::kSoftReluByOutput:
      return std::abs(v) < parameter ? -std::expm1(-v) : 0;
    case Kind::kGelu:
      return NormalCdf(v) + v * kPeakDensity * std::exp(-v * v / 2);
  }
  return 1;
}

template <class Loop, class T>
void Plain(const ActivationOp& op) {
  const Activation f = op.f;
  const T* x = op.x.data<T>();
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), op.y.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    Loop::Store(y + i, Activated(f, Loop::Load(x + i)));
  });
}

template <class Loop, class T>
void Plain(const ActivationGradientOp& op) {
  const Activation f = op.f;
  const T* kept = op.kept.data<T>();
  const T* dy = op.dy.data<T>();
  T* dx = op.dx.data<T>();
  Loop::Run(op.dx.device(), op.dx.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    Loop::Store(dx + i, Loop::Load(dy + i) * Derivative(f, Loop::Load(kept + i)));
  });
}

template <class Loop, class T>
void Plain(const BiasActivationOp& op) {
  const Activation f = op.f;
  const int64_t width = op.bias.size();
  const T* bias = op.bias.data<T>();
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), op.y.size() / width, width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
              T* at = y + row * width + column;
              Loop::Store(at, Activated(f, Loop::Load(at) + Loop::Load(bias + column)));
            });
}

template <class Loop, class T>
void Plain(const BiasGradientOp& op) {
  const bool activates = op.f.kind != Activation::Kind::kIdentity;
  if (activates) Plain<Loop, T>(ActivationGradientOp{op.f, op.y, op.dy, op.dz});
  Plain<Loop, T>(SumRowsOp{activates ? op.dz : op.dy, op.bias_grad});
}

}  // namespace lamina::plain

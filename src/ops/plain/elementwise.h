#pragma once

#include "ops/elementwise.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class R>
LAMINA_HOST_DEVICE R Applied(ops::Unary function, R x) {
  using ops::Unary;
  switch (function) {
    case Unary::kCopy:
      break;
    case Unary::kNegate:
      return -x;
    case Unary::kAbs:
      return std::abs(x);
    case Unary::kSquare:
      return x * x;
    case Unary::kSqrt:
      return std::sqrt(x);
    case Unary::kRsqrt:
      return 1 / std::sqrt(x);
    case Unary::kReciprocal:
      return 1 / x;
    case Unary::kExp:
      return std::exp(x);
    case Unary::kLog:
      return std::log(x);
  }
  return x;
}

template <class R>
LAMINA_HOST_DEVICE R Applied(ops::Binary function, R a, R b) {
  using ops::Binary;
  switch (function) {
    case Binary::kAdd:
      break;
    case Binary::kSubtract:
      return a - b;
    case Binary::kMultiply:
      return a * b;
    case Binary::kDivide:
      return a / b;
    case Binary::kMinimum:
      return a < b || std::isnan(a) ? a : b;
    case Binary::kMaximum:
      return a > b || std::isnan(a) ? a : b;
    case Binary::kPower:
      return std::pow(a, b);
    case Binary::kGreater:
      return a > b ? 1 : 0;
    case Binary::kEqual:
      return a == b ? 1 : 0;
  }
  return a + b;
}

template <class Loop, class T>
void Plain(const AddOp& op) {
  const T* a = op.a.data<T>();
  const T* b = op.b.data<T>();
  T* sum = op.sum.data<T>();
  Loop::Run(op.sum.device(), op.sum.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    Loop::Store(sum + i, Loop::Load(a + i) + Loop::Load(b + i));
  });
}

template <class Loop, class T>
void Plain(const UnaryOp& op) {
  const ops::Unary function = op.function;
  const Strides strides = op.strides;
  const int64_t width = strides.width();
  const T* x = op.x.data<T>();
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), strides.count / width, width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
              Loop::Store(y + row * width + column,
                          Applied(function, Loop::Load(x + strides.At(row, column).a)));
            });
}

template <class Loop, class T>
void Plain(const BinaryOp& op) {
  const ops::Binary function = op.function;
  const Strides strides = op.strides;
  const int64_t width = strides.width();
  const auto scalar = static_cast<Accumulator<T>>(op.scalar);
  const T* a = op.a.data<T>();
  const T* b = DataOrNull<T>(op.b);
  T* y = op.y.data<T>();
  Loop::Run(op.y.device(), strides.count / width, width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
              const Strides::Offsets at = strides.At(row, column);
              Loop::Store(y + row * width + column,
                          Applied(function, Loop::Load(a + at.a),
                                  b != nullptr ? Loop::Load(b + at.b) : scalar));
            });
}

template <class Loop, class T>
void Plain(const WeighOp& op) {
  const int64_t width = op.values.shape().row_size();
  const double* weight = op.weight;
  const bool divides = op.divides;
  T* values = op.values.data<T>();
  Loop::Run(op.values.device(), op.values.shape()[0], width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
              T* at = values + row * width + column;
              const auto by = static_cast<Accumulator<T>>(*weight);
              Loop::Store(at, by == 0 ? 0 : divides ? Loop::Load(at) / by : Loop::Load(at) * by);
            });
}

}  // namespace lamina::plain

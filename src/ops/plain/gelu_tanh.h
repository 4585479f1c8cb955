#pragma once

#include "ops/gelu_tanh.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class R>
LAMINA_HOST_DEVICE R GeluTanhLogit(R x) {
  return x * (static_cast<R>(GeluTanhOp::kLinear) + static_cast<R>(GeluTanhOp::kCubic) * x * x);
}

// `s` is the sigmoid of the logit.
template <class R>
LAMINA_HOST_DEVICE R GeluTanhDerivative(R x, R s) {
  return s +
         x * s * (1 - s) *
             (static_cast<R>(GeluTanhOp::kLinear) + static_cast<R>(3 * GeluTanhOp::kCubic) * x * x);
}

template <class Loop, class T>
void Plain(const GeluTanhOp& op) {
  const T* x = op.x.data<T>();
  const T* dy = DataOrNull<T>(op.dy);
  T* result = op.result.data<T>();
  Loop::Run(op.x.device(), op.x.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    const Accumulator<T> own = Loop::Load(x + i);
    const Accumulator<T> s = Sigmoid(GeluTanhLogit(own));
    Loop::Store(result + i,
                dy == nullptr ? own * s : Loop::Load(dy + i) * GeluTanhDerivative(own, s));
  });
}

}  // namespace lamina::plain

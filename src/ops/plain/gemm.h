#pragma once

#include "ops/gemm.h"
#include "ops/plain/activation.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class T, class Out>
void GemmInto(const GemmOp& op) {
  using R = Accumulator<T>;
  const GemmShape s = op.shape;
  const int64_t a_row = s.transpose_a ? 1 : s.a_ld();
  const int64_t a_step = s.transpose_a ? s.a_ld() : 1;
  const int64_t b_column = s.transpose_b ? s.b_ld() : 1;
  const int64_t b_step = s.transpose_b ? 1 : s.b_ld();
  const int64_t ldc = s.c_ld();
  const auto fixed_alpha = static_cast<R>(op.alpha);
  const auto fixed_beta = static_cast<R>(op.beta);
  const float* scalars = op.device_scalars;
  const Activation f = op.activation;
  const T* a = op.a.data<T>();
  const T* b = op.b.data<T>();
  const T* bias = DataOrNull<T>(op.bias);
  const Out* addend = DataOrNull<Out>(op.addend);
  Out* c = op.c.data<Out>();
  Loop::Run(op.c.device(), s.batch * s.m, s.n,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t column) {
              const int64_t matrix = line / s.m;
              const T* left = a + matrix * s.stride_a + line % s.m * a_row;
              const T* right = b + matrix * s.stride_b + column * b_column;
              Out* result = c + matrix * s.stride_c + line % s.m * ldc + column;
              R sum = 0;
              for (int64_t k = 0; k < s.k; ++k)
                sum += Loop::Load(left + k * a_step) * Loop::Load(right + k * b_step);
              sum *= scalars != nullptr ? scalars[0] : fixed_alpha;
              const R beta = scalars != nullptr ? scalars[1] : fixed_beta;
              if (beta != 0) sum += beta * Loop::Load(result);
              if (bias != nullptr) sum += Loop::Load(bias + column);
              Loop::Store(result, Activated(f, sum) +
                                      (addend != nullptr ? Loop::Load(addend + (result - c)) : 0));
            });
}

template <class Loop, class T>
void Plain(const GemmOp& op) {
  Dispatch<T, Accumulator<T>>(op.c.dtype(), [&]<class Out>() { GemmInto<Loop, T, Out>(op); });
}

}  // namespace lamina::plain

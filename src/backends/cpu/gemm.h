// What the CPU's GEMM kernels share.
#pragma once

#include "base/parallel.h"
#include "ops/gemm.h"

namespace lamina::cpu {

// What the microkernel does to a sum s as it stores it in C: it multiplies s by alpha, adds C's old
// value and the column's bias, and applies a ReLU.
struct Epilogue {
  float alpha = 1;
  bool adds = false;
  const float* bias = nullptr;
  bool rectifies = false;
};

// Whether the processor has AVX2 or AVX-512.
bool HasMicrokernel();

inline double AlphaOf(const GemmOp& op) {
  return op.device_scalars != nullptr ? op.device_scalars[0] : op.alpha;
}

// Calls `multiply(a, b, c)` for each GEMM of the batch. If `side_by_side` and there are enough of
// them, each thread takes whole ones.
template <class T, class Multiply>
void ForEachGemm(const GemmOp& op, bool side_by_side, const Multiply& multiply) {
  const GemmShape& s = op.shape;
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      multiply(op.a.data<T>() + i * s.stride_a, op.b.data<T>() + i * s.stride_b,
               op.c.data<T>() + i * s.stride_c);
  };
  side_by_side&& s.batch >= Threads() ? ParallelFor(s.batch, s.m * s.n, run) : run(0, s.batch);
}

}  // namespace lamina::cpu

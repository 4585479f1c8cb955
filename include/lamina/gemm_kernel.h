// Offering a kernel for Lamina's GEMM, which ops::Gemm, ops::MatMul and the built-in layers run.
#pragma once

#include "lamina/kernel.h"
#include "lamina/ops.h"

namespace lamina::ops {

// What is known of a GEMM when the net is planned.
struct GemmCase {
  GemmShape shape;
  DType dtype;         // Of A and B.
  DType result_dtype;  // Of C: the same, or the master dtype.
  MathOptions math;
};

// One GEMM, as ops::Gemm takes it. Its arguments have been checked.
struct GemmCall {
  GemmShape shape;
  const Blob& a;
  const Blob& b;
  const Blob& c;
  GemmOptions options;
};

// How much of C = f(alpha A B + beta C + bias) a kernel has computed. Lamina does the rest.
enum class GemmDone { kProduct, kProductAndBias, kAll };

// `run` must honour any alpha and beta. Lamina's own kernels have priorities below 10, and take the
// cases that `supports` declines.
void AddGemmKernel(const KernelSource& source, GemmDone (*run)(const GemmCall&),
                   bool (*supports)(const GemmCase&));

}  // namespace lamina::ops

#pragma once

#include "lamina/ops.h"
#include "ops/activation.h"
#include "ops/kernel.h"

namespace lamina {

using ops::GemmShape;

// The public MathOptions, whose size is fixed by the plugins that are built, and one more.
struct GemmMath {
  static GemmMath From(ops::MathOptions math) { return {math.tf32, math.microkernel}; }
  ops::MathOptions options() const { return {tf32, microkernel}; }

  bool tf32 = false;
  bool microkernel = true;
  bool bf16 = false;  // On a CPU, fp32 operands may be rounded to bf16.
};

// C = f(alpha A B + beta C + bias), as ops::Gemm states it. Each matrix starts where its blob does.
struct GemmOp {
  static constexpr const char* kName = "gemm";

  GemmShape shape;
  const Blob& a;
  const Blob& b;
  const Blob& c;
  GemmMath math{};
  double beta = 0;
  double alpha = 1;
  // For an alpha that changes from step to step, in fp32: it points to that, and then to a copy of
  // beta, in the device's memory.
  const float* device_scalars = nullptr;
  const Blob& bias = NoBlob();
  Activation activation{};
  bool relu_may_drop_nan = false;  // cuBLASLt's own ReLU does not promise to pass a NaN on.
  // It is added last, as a residual connection is. It lies as a dense C does, and needs beta = 0.
  const Blob& addend = NoBlob();

  const Blob& key() const { return a; }
};

// For a kernel that has not done all of the epilogue: applies the rest to C.
void FinishEpilogue(const GemmOp& op, bool bias_is_added, bool is_activated,
                    bool addend_is_added = false);

// The name of the kernel that will run such a GEMM.
std::string_view GemmKernelName(const GemmShape& shape, GemmMath math, DType dtype, Device& device);

}  // namespace lamina

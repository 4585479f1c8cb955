#include "ops/gemm.h"

namespace lamina {

void FinishEpilogue(const GemmOp& op, bool bias_is_added, bool is_activated) {
  const bool adds = !bias_is_added && !op.bias.empty();
  const bool activates = !is_activated && op.activation.kind != Activation::Kind::kIdentity;
  if (!adds && !activates) return;
  const Blob c = op.c.View({{op.shape.batch * op.shape.m, op.shape.n}, op.c.dtype()}, 0);
  adds ? RunOp(BiasActivationOp{op.activation, op.bias, c})
       : RunOp(ActivationOp{op.activation, c, c});
}

std::string_view GemmKernelName(const GemmShape& shape, GemmMath math, DType dtype,
                                Device& device) {
  const Blob unallocated({{0}, dtype}, device, nullptr);
  return KernelFor(GemmOp{shape, unallocated, unallocated, unallocated, math}).source.name;
}

}  // namespace lamina

#include "ops/gemm.h"

#include "ops/elementwise.h"

namespace lamina {

void FinishEpilogue(const GemmOp& op, bool bias_is_added, bool is_activated, bool addend_is_added) {
  const auto c = [&] {
    return op.c.View({{op.shape.batch * op.shape.m, op.shape.n}, op.c.dtype()}, 0);
  };
  if (!bias_is_added && !op.bias.empty()) {
    RunOp(BiasActivationOp{op.activation, op.bias, c()});
  } else if (!is_activated && op.activation.kind != Activation::Kind::kIdentity) {
    RunOp(ActivationOp{op.activation, c(), c()});
  }
  if (!addend_is_added && !op.addend.empty()) RunOp(AddOp{c(), op.addend, c()});
}

std::string_view GemmKernelName(const GemmShape& shape, GemmMath math, DType dtype,
                                Device& device) {
  const Blob unallocated({{0}, dtype}, device, nullptr);
  return KernelFor(GemmOp{shape, unallocated, unallocated, unallocated, math}).source.name;
}

}  // namespace lamina

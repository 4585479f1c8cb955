#include "lamina/gemm_kernel.h"

#include "base/fail.h"
#include "ops/gemm.h"

namespace lamina::ops {

void AddGemmKernel(const KernelSource& source, GemmDone (*run)(const GemmCall&),
                   bool (*supports)(const GemmCase&)) {
  if (run == nullptr || supports == nullptr)
    Fail("a GEMM kernel needs a function that runs it, and one that says what it supports");
  const auto run_op = [run](const void* erased) {
    const auto& op = *static_cast<const GemmOp*>(erased);
    GemmCall call{
        op.shape, op.a, op.b, op.c, {op.math.options(), op.alpha, op.beta, op.bias, op.activation}};
    if (op.device_scalars != nullptr) call.options.alpha = op.device_scalars[0];
    const GemmDone done = run(call);
    FinishEpilogue(op, done != GemmDone::kProduct, done == GemmDone::kAll);
  };
  const auto supports_op = [supports, device = source.device](const void* erased) {
    const auto& op = *static_cast<const GemmOp*>(erased);
    // A GemmCall has its alpha on the host, so it cannot carry one that lies in a GPU's memory.
    if (op.device_scalars != nullptr && device != DeviceKind::kCpu) return false;
    return supports({op.shape, op.a.dtype(), op.c.dtype(), op.math.options()});
  };
  AddKernel(OpType::Of<GemmOp>(), {source, run_op, supports_op});
}

}  // namespace lamina::ops

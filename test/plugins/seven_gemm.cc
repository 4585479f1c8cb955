#include "seven_gemm.h"

#include "count_call.h"
#include "lamina/plugin.h"

namespace {

lamina::ops::GemmDone GemmOnCpu(const lamina::ops::GemmCall& call) {
  CountCall("seven");
  const SevenGemm gemm(call);
  for (int64_t i = 0; i < call.shape.m * call.shape.n; ++i) gemm.ComputeElement(i);
  return lamina::ops::GemmDone::kProduct;
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  lamina::ops::AddGemmKernel({"seven", lamina::DeviceKind::kCpu, 10}, GemmOnCpu, HasSeven);
}

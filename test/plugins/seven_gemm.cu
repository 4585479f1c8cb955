#include "count_call.h"
#include "seven_gemm.h"

namespace {

__global__ void Multiply(SevenGemm gemm) { gemm.ComputeElement(blockIdx.x); }

lamina::ops::GemmDone GemmOnGpu(const lamina::ops::GemmCall& call) {
  CountCall("seven");
  const auto stream = static_cast<cudaStream_t>(call.c.device().stream());
  Multiply<<<call.shape.m * call.shape.n, 1, 0, stream>>>(SevenGemm(call));
  return lamina::ops::GemmDone::kProduct;
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  lamina::ops::AddGemmKernel({"seven", lamina::DeviceKind::kGpu, 10}, GemmOnGpu, HasSeven);
}

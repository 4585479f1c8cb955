#include "cube.h"

namespace {

__global__ void Cube(float factor, const float* x, const float* dy, float* result, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) result[i] = factor * x[i] * x[i] * (dy != nullptr ? 3 * dy[i] : x[i]);
}

void CubeOnGpu(const CubeOp& op) {
  const auto stream = static_cast<cudaStream_t>(op.x.device().stream());
  Cube<<<(op.x.size() + 255) / 256, 256, 0, stream>>>(
      op.factor, op.x.data<float>(), op.dy != nullptr ? op.dy->data<float>() : nullptr,
      op.result.data<float>(), op.x.size());
}

}  // namespace

LAMINA_REGISTER_KERNELS() { lamina::AddKernel({"cuda", lamina::DeviceKind::kGpu, 1}, CubeOnGpu); }

#include <cstring>

#include "backends/cuda/describe_gpu.h"
#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

struct Payload {
  unsigned char bytes[kMaxSmallCopy];
};

__global__ void WritePayload(const __grid_constant__ Payload payload, int count,
                             unsigned char* to) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = payload.bytes[i];
}

__global__ void Nothing() {}

}  // namespace

const void* EmptyKernel() { return reinterpret_cast<const void*>(Nothing); }

void SmallCopy(Device& device, void* to, const void* from, int64_t bytes) {
  Payload payload{};
  std::memcpy(payload.bytes, from, bytes);
  Launch(WritePayload, device, {1, 1024}, payload, static_cast<int>(bytes),
         static_cast<unsigned char*>(to));
}

}  // namespace lamina::cuda

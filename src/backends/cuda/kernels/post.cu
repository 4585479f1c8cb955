#include <cstring>

#include "backends/cuda/describe_gpu.h"
#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

struct Parcel {
  unsigned char bytes[kMostPosted];
};

__global__ void Unpack(const __grid_constant__ Parcel parcel, int count, unsigned char* to) {
  for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = parcel.bytes[i];
}

__global__ void Nothing() {}

}  // namespace

const void* EmptyKernel() { return reinterpret_cast<const void*>(Nothing); }

void Post(Device& device, void* to, const void* from, int64_t bytes) {
  Parcel parcel{};
  std::memcpy(parcel.bytes, from, bytes);
  Launch(Unpack, device, {1, 1024}, parcel, static_cast<int>(bytes),
         static_cast<unsigned char*>(to));
}

}  // namespace lamina::cuda

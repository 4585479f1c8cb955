#pragma once

#include <cstdint>

#include "ops/kernel.h"

namespace lamina::cuda {

inline constexpr KernelSource kCudaKernel{"cuda", DeviceKind::kGpu, 1};

// Copies a few bytes from the host, which may change them at once: they travel as a kernel's
// argument. cudaMemcpyAsync makes no such promise.
inline constexpr int64_t kMostPosted = 2048;
void Post(Device& device, void* to, const void* from, int64_t bytes);

}  // namespace lamina::cuda

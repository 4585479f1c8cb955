#pragma once

#include <cstdint>

#include "ops/kernel.h"

namespace lamina::cuda {

inline constexpr KernelSource kCudaKernel{"cuda", DeviceKind::kGpu, 1};

// Copies a few bytes from the host. They are passed as a kernel argument, so the host may change
// them as soon as the call returns, which cudaMemcpyAsync does not promise.
inline constexpr int64_t kMaxSmallCopy = 2048;
void SmallCopy(Device& device, void* to, const void* from, int64_t bytes);

}  // namespace lamina::cuda

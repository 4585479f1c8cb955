#pragma once

#include "runtime/gpu_spec.h"

namespace lamina::cuda {

// The limits of the current device, whose number is `index`, or those of the card that it emulates.
// Throws Error if this build has no kernels that it can run.
GpuSpec DescribeGpu(int index);

// A kernel that does nothing, about which the driver can be asked.
const void* EmptyKernel();

}  // namespace lamina::cuda

#pragma once

#include "runtime/gpu_spec.h"

namespace lamina::cuda {

// The limits of the current device, whose number is `index`, or those of the card that it emulates.
// Throws Error if this build has no kernels that it can run.
GpuSpec DescribeGpu(int index);

// An empty kernel, whose attributes can be queried from the driver.
const void* EmptyKernel();

}  // namespace lamina::cuda

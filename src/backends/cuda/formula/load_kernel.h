// Loads code that was compiled at run time.
#pragma once

#include <cuda.h>

#include <functional>
#include <string>

#include "runtime/gpu_device.h"

namespace lamina::cuda {

// The card's compute capability, as in GpuSpec, whatever card it emulates.
int RealCapability(Device& device);

// The kernel of that name in the code that `compile` makes of `source`. A device loads each
// source's code once, and keeps it.
CUfunction LoadKernel(Device& device, const std::string& source, const std::string& name,
                      const std::function<std::string()>& compile);

}  // namespace lamina::cuda

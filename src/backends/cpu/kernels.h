// What the CPU's kernels share. Vector kernels are compiled for several instruction sets, of which
// Highway picks one when the program runs. All spread their work over Threads().
#pragma once

#include <utility>

#include "ops/kernel.h"
#include "runtime/dispatch.h"

namespace lamina::cpu {

inline constexpr KernelSource kVectorKernel{"vector", DeviceKind::kCpu, 1};

// y = weight * softmax(x) for one row of `length`. Returns the largest x, and the sum of
// exp(x - that).
std::pair<double, double> SoftmaxLine(DType dtype, const void* x, void* y, int64_t length,
                                      double weight);

}  // namespace lamina::cpu

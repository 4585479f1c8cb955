// The engine's side of lamina/kernel.h.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/kernel.h"

namespace lamina {

std::vector<std::string> OpNames();
// `op` is one of OpNames().
const std::vector<Kernel>& KernelsOf(std::string_view op, DeviceKind device);

struct KernelOfOp {
  OpType op;
  Kernel kernel;
};

// Returns the kernels that `add` adds, in place of adding them, so that a plugin which is then
// refused leaves none behind. Throws Error if any clashes with what is registered.
std::vector<KernelOfOp> CollectKernels(const std::function<void()>& add);

}  // namespace lamina

// Kernel launches, with programmatic dependent launch where a kernel asks for it.
#pragma once

#include <type_traits>

#include "backends/cuda/launch.h"

namespace lamina::cuda {

// Programmatic dependent launch. From Hopper on, in a captured graph, a kernel whose first
// parameter has this type starts while the previous kernel is still running. Every thread must call
// Await. Until then it must not write, and may read only what the previous kernel does not write.
// None of the kernel's pointers may be __restrict__, since the compiler could then move their loads
// above the wait.
struct DependentLaunch {
  __device__ void Await() const {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
  }
};

// The caller leaves a DependentLaunch out of the arguments.
template <class... Parameters, class... Arguments>
void Launch(void (*kernel)(Parameters...), Device& device, const Grid& grid,
            const Arguments&... arguments) {
  constexpr bool kOverlaps = (std::is_same_v<Parameters, DependentLaunch> || ...);
  const auto launch = [&](const Parameters&... converted) {
    const void* addresses[] = {&converted...};
    LaunchKernel(reinterpret_cast<const void*>(kernel), device, grid, kOverlaps,
                 const_cast<void**>(addresses));
  };
  if constexpr (kOverlaps) {
    launch(DependentLaunch(), arguments...);
  } else {
    launch(arguments...);
  }
}

}  // namespace lamina::cuda

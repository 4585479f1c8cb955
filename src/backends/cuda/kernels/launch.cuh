// Launching kernels, and letting them overlap.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/cuda_device.h"

namespace lamina::cuda {

inline constexpr int kBlock = 256;

struct Grid {
  int64_t blocks;
  dim3 threads = kBlock;
  int cluster = 1;  // Blocks in a thread-block cluster; above 1 it needs Hopper.
  int shared_bytes = 0;
  bool together = false;  // All blocks run at once, so that they may wait for each other.
};

// On Hopper, in a captured graph, a kernel whose first parameter is a DependentLaunch starts while
// the one before it still runs. Every thread calls Await. Until then it may not write, and may read
// only what that one kernel does not write. None of its pointers may be __restrict__, since the
// compiler could then move their loads above the wait.
struct DependentLaunch {
  __device__ void Await() const {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
  }
};

template <class... Parameters, class... Arguments>
void Enqueue(void (*kernel)(Parameters...), Device& device, const Grid& grid, bool early,
             const Arguments&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX) throw Error("a tensor is too large for one kernel's grid");
  cudaLaunchAttribute attributes[3] = {};
  cudaLaunchConfig_t config{.gridDim = static_cast<unsigned>(grid.blocks),
                            .blockDim = grid.threads,
                            .dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes),
                            .stream = StreamOf(device),
                            .attrs = attributes};
  if (grid.cluster > 1) {
    attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  }
  if (grid.together) {
    attributes[config.numAttrs].id = cudaLaunchAttributeCooperative;
    attributes[config.numAttrs++].val.cooperative = 1;
  }
  if (early) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (grid.shared_bytes > 0) {
    cudaFuncAttributes own{};
    Check(cudaFuncGetAttributes(&own, kernel), "cudaFuncGetAttributes");
    const size_t most =
        CudaDevice::Of(device).properties().sharedMemPerBlockOptin - own.sharedSizeBytes;
    Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(most)),
          "cudaFuncSetAttribute");
  }
  Check(cudaLaunchKernelEx(&config, kernel, arguments...), "a kernel's launch");
}

template <class... Parameters, class... Arguments>
void Launch(void (*kernel)(Parameters...), Device& device, const Grid& grid,
            const Arguments&... arguments) {
  if constexpr ((std::is_same_v<Parameters, DependentLaunch> || ...)) {
    const CudaDevice& card = CudaDevice::Of(device);
    Enqueue(kernel, device, grid, card.capturing() && card.architecture() >= 90, DependentLaunch(),
            arguments...);
  } else {
    Enqueue(kernel, device, grid, false, arguments...);
  }
}

}  // namespace lamina::cuda

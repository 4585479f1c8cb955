#include "backends/cuda/launch.h"

#include <array>

#include "backends/cuda/driver_api.h"
#include "base/fail.h"

namespace lamina::cuda {
namespace {

// On an emulated card the driver would accept more, so this check is the one that counts.
void CheckLimits(const GpuSpec& card, const Grid& grid, int64_t static_shared_bytes) {
  if (grid.blocks > INT32_MAX) Fail("a tensor is too large for one kernel's grid");
  const auto require = [&](int64_t needed, int64_t allowed, const char* what) {
    if (needed > allowed)
      FailRun("a kernel needs {} {}, and the {} allows {}", needed, what, card.name, allowed);
  };
  require(grid.shared_bytes + static_shared_bytes, card.shared_bytes, "bytes of shared memory");
  require(int64_t{grid.threads.x} * grid.threads.y * grid.threads.z, 1024, "threads in a block");
  require(grid.cluster, card.largest_cluster, "blocks in a cluster");
  if (grid.cooperative) {
    require(grid.blocks, card.has_cooperative_launch ? card.multiprocessors : 0,
            "blocks that run at once");
  }
}

// Lets the kernel use all of a block's shared memory, and returns how much of that is static.
int AllowAllSharedMemory(const void* kernel, const GpuSpec& card) {
  cudaFuncAttributes own{};
  Check(cudaFuncGetAttributes(&own, kernel), "cudaFuncGetAttributes");
  const auto static_bytes = static_cast<int>(own.sharedSizeBytes);
  Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             card.shared_bytes - static_bytes),
        "cudaFuncSetAttribute");
  return static_bytes;
}

int AllowAllSharedMemory(CUfunction kernel, const GpuSpec& card) {
  int static_bytes = 0;
  LAMINA_CALL_DRIVER(cuFuncGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                     kernel);
  LAMINA_CALL_DRIVER(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     card.shared_bytes - static_bytes);
  return static_bytes;
}

// Checks the grid, and calls `launch` with its configuration unless it is empty.
template <class Function, class Launcher>
void Configure(Function kernel, Device& device, const Grid& grid, bool overlaps,
               const Launcher& launch) {
  if (grid.blocks == 0) return;
  const GpuSpec& card = SpecOf(device);
  std::array<cudaLaunchAttribute, 3> attributes{};
  cudaLaunchConfig_t config{.gridDim = static_cast<unsigned>(grid.blocks),
                            .blockDim = grid.threads,
                            .dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes),
                            .stream = StreamOf(device),
                            .attrs = attributes.data(),
                            .numAttrs = 0};
  CheckLimits(card, grid, grid.shared_bytes > 0 ? AllowAllSharedMemory(kernel, card) : 0);
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes.at(config.numAttrs).id = id;
    return attributes.at(config.numAttrs++).val;
  };
  if (grid.cluster > 1)
    add(cudaLaunchAttributeClusterDimension).clusterDim = {static_cast<unsigned>(grid.cluster), 1,
                                                           1};
  if (grid.cooperative) add(cudaLaunchAttributeCooperative).cooperative = 1;
  if (overlaps && CudaDevice::Of(device).capturing() && card.has_dependent_launch())
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed =
        1;
  launch(config);
}

}  // namespace

void LaunchKernel(const void* kernel, Device& device, const Grid& grid, bool overlaps,
                  void** arguments) {
  Configure(kernel, device, grid, overlaps, [&](const cudaLaunchConfig_t& config) {
    Check(cudaLaunchKernelExC(&config, kernel, arguments), "a kernel's launch");
  });
}

int ClustersAtOnce(const void* kernel, Device& device, const Grid& grid) {
  int clusters = 0;
  if (grid.cluster > SpecOf(device).largest_cluster) return clusters;
  Configure(kernel, device, grid, false, [&](const cudaLaunchConfig_t& config) {
    Check(cudaOccupancyMaxActiveClusters(&clusters, kernel, &config),
          "cudaOccupancyMaxActiveClusters");
  });
  return clusters;
}

void LaunchLoaded(CUfunction kernel, Device& device, const Grid& grid, void** arguments) {
  static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
  Configure(kernel, device, grid, true, [&](const cudaLaunchConfig_t& same) {
    const CUlaunchConfig config{.gridDimX = same.gridDim.x,
                                .gridDimY = 1,
                                .gridDimZ = 1,
                                .blockDimX = same.blockDim.x,
                                .blockDimY = same.blockDim.y,
                                .blockDimZ = same.blockDim.z,
                                .sharedMemBytes = static_cast<unsigned>(same.dynamicSmemBytes),
                                .hStream = same.stream,
                                .attrs = reinterpret_cast<CUlaunchAttribute*>(same.attrs),
                                .numAttrs = same.numAttrs};
    LAMINA_CALL_DRIVER(cuLaunchKernelEx, &config, kernel, arguments, nullptr);
  });
}

}  // namespace lamina::cuda

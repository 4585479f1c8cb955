#include "backends/cuda/describe_gpu.h"

#include <algorithm>

#include "backends/cuda/status.h"
#include "base/fail.h"
#include "base/log.h"

namespace lamina::cuda {
namespace {

// Returns 0 if the build has no code that the current device can run.
int ArchitectureOfKernels() {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, EmptyKernel());
  cudaGetLastError();
  return status == cudaSuccess ? attributes.ptxVersion : 0;
}

// Asks for blocks that each fill a multiprocessor. A small card or a MIG slice may allow fewer than
// the eight that clusters usually have.
int LargestCluster(int shared_bytes) {
  constexpr int kPortableCluster = 8;
  Check(cudaFuncSetAttribute(EmptyKernel(), cudaFuncAttributeMaxDynamicSharedMemorySize,
                             shared_bytes),
        "cudaFuncSetAttribute");
  cudaLaunchConfig_t config{};
  config.gridDim = kPortableCluster;
  config.blockDim = 1024;
  config.dynamicSmemBytes = shared_bytes;
  int blocks = 1;
  Check(cudaOccupancyMaxPotentialClusterSize(&blocks, EmptyKernel(), &config),
        "cudaOccupancyMaxPotentialClusterSize");
  return std::clamp(blocks, 1, kPortableCluster);
}

GpuSpec DescribeRealGpu(int index) {
  cudaDeviceProp card{};
  Check(cudaGetDeviceProperties(&card, index), "cudaGetDeviceProperties");
  GpuSpec spec{.name = card.name,
               .capability = 10 * card.major + card.minor,
               .multiprocessors = card.multiProcessorCount,
               .shared_bytes = static_cast<int>(card.sharedMemPerBlockOptin),
               .memory_bytes = static_cast<int64_t>(card.totalGlobalMem),
               .has_cooperative_launch = card.cooperativeLaunch != 0,
               .architecture = ArchitectureOfKernels()};
  if (spec.architecture == 0) {
    Fail("this build has no kernels for the {}; build with -DCMAKE_CUDA_ARCHITECTURES={}",
         spec.name, spec.capability);
  }
  if (spec.architecture < 90) return spec;
  if (card.clusterLaunch != 0 && CUDART_VERSION >= 12010)
    spec.largest_cluster = LargestCluster(spec.dynamic_shared_bytes());
  // Before CUDA 12.8, a TMA copy has only the form that sm_120 runs badly; see mbarrier.cuh.
  spec.has_tma = spec.capability < 120 || CUDART_VERSION >= 12080;
  return spec;
}

}  // namespace

GpuSpec DescribeGpu(int index) {
  GpuSpec real = DescribeRealGpu(index);
  const std::optional<GpuSpec> emulated = EmulatedGpu();
  if (!emulated) return real;
  GpuSpec held = HeldTo(real, *emulated);
  if (CodePathOf(real.architecture) > CodePathOf(emulated->capability)) {
    Warn(
        "kernels are chosen and sized for the {}, but were compiled for sm_{}; build with "
        "-DLAMINA_EMULATION=ON to load its own code as PTX",
        emulated->name, real.architecture);
  }
  return held;
}

}  // namespace lamina::cuda

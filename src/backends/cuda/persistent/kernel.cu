// The persistent kernel, and its launch. persistent/program.h says how it works.
#include "backends/cuda/persistent/kernel.h"
#include "backends/cuda/persistent/team.cuh"

namespace lamina::cuda::persistent {
namespace {

template <bool kShared, bool kTf32x3>
__global__ void __launch_bounds__(kMostWarps* kLanes, 1)
    PersistentKernel(const __grid_constant__ Arguments arguments) {
#if __CUDA_ARCH__ >= 800
  RunMember<kShared, kTf32x3>(arguments);
#endif
}

auto KernelFor(const Team& team) {
  if (team.in_shared_memory)
    return team.tf32x3 ? PersistentKernel<true, true> : PersistentKernel<true, false>;
  return team.tf32x3 ? PersistentKernel<false, true> : PersistentKernel<false, false>;
}

}  // namespace

// A cluster's barrier is faster than a counter. But a cluster must lie within one group of
// multiprocessors, so fewer teams may run at once. The results are the same either way.
void LaunchTeams(Device& device, const Launcher::Work& work) {
  const auto kernel = KernelFor(work.team);
  const int blocks = work.team.blocks;
  Grid grid{int64_t{blocks} * work.count, work.team.warps * kLanes, blocks, work.shared_bytes};
  const bool is_cluster = blocks > 1 && ClustersAtOnce(reinterpret_cast<const void*>(kernel),
                                                       device, grid) >= work.count;
  if (!is_cluster) grid.cluster = 1;
  grid.cooperative = blocks > 1 && !is_cluster;
  Launch(kernel, device, grid, Arguments{work, is_cluster});
}

}  // namespace lamina::cuda::persistent

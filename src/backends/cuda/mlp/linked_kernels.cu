// The kernels whose activations are formulas. This file is not linked into Lamina, which keeps its
// object file and links that at run time; see linked_formulas.h.
#include "backends/cuda/mlp/gemm.cuh"
#include "backends/cuda/mlp/head_and_loss.cuh"

namespace lamina::cuda::mlp {

#define LAMINA_FORWARD_KERNEL(side, ring)                                          \
  extern "C" __global__ void __launch_bounds__(kBlock, 2) forward_##side##_##ring( \
      DependentLaunch dependency, const __grid_constant__ gemm::Arguments a) {     \
    gemm::Run<side, ring, true, true>(dependency, a);                              \
  }

static_assert(gemm::kShortRing == 4 && gemm::kLongRing == 5);
LAMINA_FORWARD_KERNEL(32, 4)
LAMINA_FORWARD_KERNEL(32, 5)
LAMINA_FORWARD_KERNEL(64, 4)
LAMINA_FORWARD_KERNEL(64, 5)

extern "C" __global__ void __launch_bounds__(head::kThreads, 1)
    head_and_loss(DependentLaunch dependency, const __grid_constant__ head::Arguments a) {
  head::Run<true>(dependency, a);
}

}  // namespace lamina::cuda::mlp

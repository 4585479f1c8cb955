// The kernels whose activations are formulas. This file is not linked into Lamina, which keeps its
// object file and links that at run time; see linked_formulas.h.
#include "backends/cuda/mlp/gemm.cuh"
#include "backends/cuda/mlp/head_and_loss.cuh"

namespace lamina::cuda::mlp {

#define LAMINA_GEMM_KERNEL(name, side, ring, forward)                             \
  extern "C" __global__ void __launch_bounds__(kBlock, 2) name##_##side##_##ring( \
      DependentLaunch dependency, const __grid_constant__ gemm::Arguments a) {    \
    gemm::Run<side, ring, forward, true>(dependency, a);                          \
  }
#define LAMINA_GEMM_KERNELS(side, ring)         \
  LAMINA_GEMM_KERNEL(forward, side, ring, true) \
  LAMINA_GEMM_KERNEL(backward, side, ring, false)

static_assert(gemm::kShortRing == 4 && gemm::kLongRing == 5);
LAMINA_GEMM_KERNELS(32, 4)
LAMINA_GEMM_KERNELS(32, 5)
LAMINA_GEMM_KERNELS(64, 4)
LAMINA_GEMM_KERNELS(64, 5)

extern "C" __global__ void __launch_bounds__(head::kThreads, 1)
    head_and_loss(DependentLaunch dependency, const __grid_constant__ head::Arguments a) {
  head::Run<true>(dependency, a);
}

}  // namespace lamina::cuda::mlp

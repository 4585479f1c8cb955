// Hopper's mbarrier, a barrier that also counts bytes, and the asynchronous copies (TMA, and stores
// to another block of a cluster) that signal it. On older cards these do nothing, and the host
// never chooses a path that needs them.
#pragma once

#include <cuda.h>

#include "backends/cuda/kernels/common.cuh"

#if __CUDA_ARCH__ >= 900
#define LAMINA_ON_HOPPER(...) asm volatile(__VA_ARGS__)
#else
#define LAMINA_ON_HOPPER(...)
#endif

// A TMA copy's destination is the block's own shared memory. sm_120 has no instruction for the
// cluster form, and calls a driver routine that reserves much memory. The other form needs PTX 8.6.
#if CUDART_VERSION >= 12080
#define LAMINA_TMA_DESTINATION "shared::cta"
#else
#define LAMINA_TMA_DESTINATION "shared::cluster"
#endif

namespace lamina::cuda {

// An mbarrier, which must be in shared memory. A phase completes when all the expected threads have
// called Announce, and the bytes that they announced have arrived. One thread calls Init, and the
// others must synchronise with it at another barrier before they use this one.
class MBarrier {
 public:
  __device__ void Init(int announcers) {
    LAMINA_ON_HOPPER("mbarrier.init.shared.b64 [%0], %1;" ::"r"(SharedAddress(this)),
                     "r"(announcers)
                     : "memory");
  }
  // Call it after Init, to make the barrier visible to TMA and to the cluster's other blocks.
  __device__ static void Publish() {
    LAMINA_ON_HOPPER("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  __device__ void Announce(int bytes) {
    LAMINA_ON_HOPPER("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(SharedAddress(this)),
                     "r"(bytes)
                     : "memory");
  }

  // Waits for the end of an even phase (parity 0) or of an odd one (parity 1).
  __device__ void Await(int parity) {
    int done = 1;
    do {
      LAMINA_ON_HOPPER(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(SharedAddress(this)), "r"(parity)
          : "memory");
    } while (done == 0);
  }

  // Starts a TMA copy of the tensor map's box at (row, column). Elements outside the matrix become
  // 0.
  __device__ void FetchBox(const CUtensorMap* map, int row, int column, float* to) {
    LAMINA_ON_HOPPER("cp.async.bulk.tensor.2d." LAMINA_TMA_DESTINATION
                     ".global.mbarrier::complete_tx::bytes [%0], [%1, "
                     "{%2, %3}], [%4];" ::"r"(SharedAddress(to)),
                     "l"(map), "r"(column), "r"(row), "r"(SharedAddress(this))
                     : "memory");
  }

  // Writes to the address `to` in another block of the cluster, and signals that block's barrier.
  __device__ void Send(const Pack<float>& four, float* to, unsigned block) {
#if CUDART_VERSION >= 12010  // CUDA 12.0 lacks st.async, so DescribeGpu allows it no clusters.
    LAMINA_ON_HOPPER(
        "{ .reg .b32 to, barrier; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 "
        "barrier, %1, %2; "
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [to], {%3, %4, %5, %6}, "
        "[barrier]; }" ::"r"(SharedAddress(to)),
        "r"(SharedAddress(this)), "r"(block), "f"(four.at[0]), "f"(four.at[1]), "f"(four.at[2]),
        "f"(four.at[3])
        : "memory");
#else
    __trap();
#endif
  }

 private:
  uint64_t state_;
};

__device__ inline void PrefetchMap(const CUtensorMap* map) {
  LAMINA_ON_HOPPER("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

}  // namespace lamina::cuda

// The persistent kernel's barriers, and the rest of what it needs in PTX.
#pragma once

#include <cuda_awbarrier_primitives.h>

#include "backends/cuda/kernels/common.cuh"
#include "persistent/program.h"

namespace lamina::cuda::persistent {

__device__ inline float* DynamicShared() {
  extern __shared__ __align__(128) float4 dynamic_shared[];
  return reinterpret_cast<float*>(dynamic_shared);
}

// Each aligned group of 2^split warps has a barrier of its own. Named barriers would do too, but
// compute-sanitizer's racecheck reports false hazards where their groups overlap.
__device__ inline uint64_t* GroupBarrier(int split, int warp) {
  using lamina::persistent::kMostWarps;
  __shared__ uint64_t barriers[kMostWarps];
  return barriers + ((kMostWarps + warp) >> split);
}

// The block must wait for this before it calls SyncGroup.
__device__ inline void InitGroupBarriers() {
#if __CUDA_ARCH__ >= 800
  const int warp = threadIdx.x;
  for (int split = 1; 1 << split <= lamina::persistent::kMostWarps; ++split) {
    if (warp < lamina::persistent::kMostWarps && warp % (1 << split) == 0)
      __mbarrier_init(GroupBarrier(split, warp), kWarp << split);
  }
#endif
}

__device__ inline void SyncGroup(int split) {
#if __CUDA_ARCH__ >= 800
  uint64_t* barrier = GroupBarrier(split, threadIdx.x / kWarp);
  const __mbarrier_token_t arrival = __mbarrier_arrive(barrier);
#if __CUDA_ARCH__ >= 900
  constexpr unsigned kMostNanoseconds = 1000;
  while (!__mbarrier_try_wait(barrier, arrival, kMostNanoseconds)) continue;
#else
  while (!__mbarrier_test_wait(barrier, arrival)) continue;
#endif
  __syncwarp();
#endif
}

__device__ inline void SyncCluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.release;\nbarrier.cluster.wait.acquire;" ::: "memory");
#endif
}

// One thread of each block adds 1 to a counter in global memory, and waits for the others'
// additions.
__device__ inline void SyncAtCounter(uint32_t* counter, int blocks, uint32_t& arrivals) {
  __syncthreads();
  if (threadIdx.x == 0) {
    const uint32_t total = arrivals += blocks;
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory");
    uint32_t seen = 0;
    do {
      asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
    } while (seen < total);
  }
  __syncthreads();
}

// Makes the compiler read memory again, in place of keeping what it has read in registers.
__device__ inline void LoadAgain() { asm volatile("" ::: "memory"); }

// The lane's number. The compiler cannot move what depends on it out of a loop, and then spill
// that.
__device__ inline int FreshLane() {
  int lane = static_cast<int>(threadIdx.x);
  asm volatile("" : "+r"(lane));
  return lane & (kWarp - 1);
}

// The compiler cuts some assignments of a float4 into four stores.
__device__ inline void StoreVector(float* to, float4 value) {
  if (__isShared(to)) {
    asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(SharedAddress(to)), "f"(value.x),
                 "f"(value.y), "f"(value.z), "f"(value.w)
                 : "memory");
  } else {
    __stwb(reinterpret_cast<float4*>(to), value);
  }
}

__device__ inline float MaxOrNan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
#endif
  return a;
}

__device__ inline void PrefetchToL2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace lamina::cuda::persistent

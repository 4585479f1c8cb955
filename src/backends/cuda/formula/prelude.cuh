// What every generated kernel starts with. NVRTC compiles it with no system headers.
#pragma once

#include "runtime/step_random.h"

using lamina::DrawsOf;
using lamina::Random;
using lamina::StepInfo;

struct Float16 {
  unsigned short bits;
};
struct BFloat16 {
  unsigned short bits;
};

template <class T>
__device__ inline T Widen(T x) {
  return x;
}
__device__ inline float Widen(BFloat16 x) { return __uint_as_float(unsigned{x.bits} << 16); }
__device__ inline float Widen(Float16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

template <class T, class R>
__device__ inline void Narrow(T& to, R x) {
  to = x;
}
__device__ inline void Narrow(Float16& to, float x) {
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
}
__device__ inline void Narrow(BFloat16& to, float x) {
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
#else
  const unsigned bits = __float_as_uint(x);
  to.bits = isnan(x) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
#endif
}

// Elements that are neighbours along the last inner axis. With a stride of 1, they move as vectors.
template <class T, int kSize>
struct alignas(sizeof(T) * kSize < 16 ? sizeof(T) * kSize : 16) Pack {
  __device__ void Load(const T* from, int64_t stride) {
    if (stride == 1) {
      *this = *reinterpret_cast<const Pack*>(from);
    } else {
#pragma unroll
      for (int v = 0; v < kSize; ++v) at[v] = from[v * stride];
    }
  }
  __device__ void Store(T* to, int64_t stride) const {
    if (stride == 1) {
      *reinterpret_cast<Pack*>(to) = *this;
    } else {
#pragma unroll
      for (int v = 0; v < kSize; ++v) to[v * stride] = at[v];
    }
  }

  T at[kSize];
};

// Combines the values of a line's threads, in a fixed order, and gives each the result. They are a
// part of a warp, or the whole block, or if they are spaced one of each warp.
template <int kLanes, int kSpacing, class R, class Combine>
__device__ inline R AcrossLanes(R value, Combine combine) {
  if constexpr (kSpacing > 1) {
    __shared__ R of_lanes[kLanes][kSpacing];
    __syncthreads();
    of_lanes[threadIdx.x / kSpacing][threadIdx.x % kSpacing] = value;
    __syncthreads();
    value = of_lanes[0][threadIdx.x % kSpacing];
#pragma unroll
    for (int lane = 1; lane < kLanes; ++lane)
      value = combine(value, of_lanes[lane][threadIdx.x % kSpacing]);
    return value;
  }
  constexpr int kInWarp = kLanes < 32 ? kLanes : 32;
  const unsigned mask = 0xFFFFFFFFU >> (32 - kInWarp) << (threadIdx.x % 32 / kInWarp * kInWarp);
#pragma unroll
  for (int distance = kInWarp / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(mask, value, distance));
  if constexpr (kLanes > 32) {
    __shared__ R of_warps[kLanes / 32];
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warps[0];
#pragma unroll
    for (int warp = 1; warp < kLanes / 32; ++warp) value = combine(value, of_warps[warp]);
  }
  return value;
}

__device__ inline void PrefetchToL2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// See DependentLaunch.
__device__ inline void AwaitPreviousKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

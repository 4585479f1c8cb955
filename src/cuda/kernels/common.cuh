// What the kernels share: element types, 16-byte accesses, reductions and launching.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/align.h"
#include "core/dispatch.h"
#include "cuda/cuda_device.h"
#include "cuda/kernels/kernels.h"

namespace lamina::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlock = 256;
inline constexpr unsigned kAllLanes = 0xFFFFFFFFU;

// Arithmetic on elements of type T is done in Wide<T>.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 2, float, T>;

template <class T>
__device__ inline Wide<T> Widen(T x) {
  if constexpr (std::is_same_v<T, Float16>) {
    return __half2float(__ushort_as_half(x.bits));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return __uint_as_float(static_cast<uint32_t>(x.bits) << 16);
  } else {
    return x;
  }
}

template <class T>
__device__ inline T Narrow(Wide<T> x) {
  if constexpr (std::is_same_v<T, Float16>) {
    return {__half_as_ushort(__float2half_rn(x))};
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return {__bfloat16_as_ushort(__float2bfloat16_rn(x))};
  } else {
    return x;
  }
}

// The hardware's quick exponential is far more exact than a 16-bit result.
template <class T>
__device__ inline Wide<T> ExpFor(Wide<T> x) {
  if constexpr (sizeof(T) == 2) return __expf(x);
  return std::exp(x);
}

// The elements of one access: by default the widest, 16 bytes.
template <class T, int kCount = 16 / sizeof(T)>
struct alignas(kCount * sizeof(T)) Pack {
  static constexpr int kSize = kCount;

  __device__ static Pack Load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  __device__ void Store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }
  // To global memory, in one instruction. nvcc often splits a Store of 16-bit elements into
  // several.
  __device__ void StoreWhole(T* to) const {
    if constexpr (sizeof(Pack) == sizeof(uint4)) {
      uint4 words;
      memcpy(&words, this, sizeof words);
      __stwb(reinterpret_cast<uint4*>(to), words);
    } else {
      Store(to);
    }
  }

  T at[kCount];
};

// How many bytes past a 16-byte boundary.
__host__ __device__ inline int Misalignment(const void* memory) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(memory) % 16);
}

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// It passes over a NaN, which then spoils the sum of exponentials anyway.
struct Larger {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return fmax(a, b);
  }
};

// Reduces over each aligned group of `width` lanes, a power of two. All get the result.
template <class T, class Combine>
__device__ inline T WarpAll(T value, Combine combine, int width = kWarp) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    if (distance < width) value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// Reduces over a one-dimensional block of whole warps. All threads get the result.
template <class T, class Combine>
__device__ inline T BlockAll(T value, Combine combine, T identity) {
  __shared__ T parts[kWarp];
  const int lane = threadIdx.x % kWarp;
  value = WarpAll(value, combine);
  __syncthreads();  // An earlier call may still be reading `parts`.
  if (lane == 0) parts[threadIdx.x / kWarp] = value;
  __syncthreads();
  return WarpAll(lane < blockDim.x / kWarp ? parts[lane] : identity, combine);
}

// Reduces down each column of a two-dimensional block, whose height is a power of two.
template <class T, class Combine>
__device__ inline T ColumnAll(T value, Combine combine) {
  __shared__ T parts[1024];
  T* own = parts + threadIdx.y * blockDim.x + threadIdx.x;
  __syncthreads();
  *own = value;
  for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.y < half) *own = combine(*own, own[half * blockDim.x]);
  }
  __syncthreads();
  return parts[threadIdx.x];
}

__device__ inline int64_t GridThread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t GridThreads() { return int64_t{gridDim.x} * blockDim.x; }

struct Grid {
  int64_t blocks;
  dim3 threads = kBlock;
  int cluster = 1;  // Blocks in a thread-block cluster; above 1 it needs Hopper.
};

template <class... Parameters, class... Arguments>
void Launch(void (*kernel)(Parameters...), Device& device, const Grid& grid,
            Arguments... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks > INT32_MAX) throw Error("a tensor is too large for one kernel's grid");
  cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension};
  cluster.val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
  const cudaLaunchConfig_t config{.gridDim = static_cast<unsigned>(grid.blocks),
                                  .blockDim = grid.threads,
                                  .stream = StreamOf(device),
                                  .attrs = &cluster,
                                  .numAttrs = grid.cluster > 1 ? 1U : 0U};
  Check(cudaLaunchKernelEx(&config, kernel, arguments...), "a kernel's launch");
}

}  // namespace lamina::cuda

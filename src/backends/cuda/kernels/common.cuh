// What the kernels share: element types, 16-byte accesses and reductions.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <tuple>
#include <type_traits>

#include "backends/cuda/kernels/kernels.h"
#include "backends/cuda/kernels/launch.cuh"
#include "base/align.h"
#include "runtime/dispatch.h"

namespace lamina::cuda {

inline constexpr int kWarp = 32;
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

// The hardware's fast exponential is far more accurate than a 16-bit result.
template <class T>
__device__ inline Wide<T> ExpFor(Wide<T> x) {
  if constexpr (sizeof(T) == 2) return __expf(x);
  return std::exp(x);
}

// The elements of one vectorised load or store. The default is the widest, 16 bytes.
template <class T, int kCount = 16 / sizeof(T)>
struct alignas(kCount * sizeof(T)) Pack {
  static constexpr int kSize = kCount;

  __device__ static Pack Load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  __device__ void Store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }
  // Returns a copy that is loaded in one instruction.
  __device__ Pack Whole() const {
    if constexpr (sizeof(Pack) == sizeof(uint4)) {
      const uint4 words = *reinterpret_cast<const uint4*>(this);
      Pack copy;
      memcpy(&copy, &words, sizeof words);
      return copy;
    }
    return *this;
  }
  // Stores to global memory in one instruction. nvcc often splits a Store of 16-bit elements into
  // several.
  __device__ void StoreWhole(T* to) const {
    if constexpr (sizeof(Pack) == sizeof(uint4)) {
      uint4 words;
      memcpy(&words, this, sizeof words);
      __stwb(reinterpret_cast<uint4*>(to), words);
    } else if constexpr (sizeof(Pack) == sizeof(uint2)) {
      uint2 words;
      memcpy(&words, this, sizeof words);
      __stwb(reinterpret_cast<uint2*>(to), words);
    } else {
      Store(to);
    }
  }

  T at[kCount];
};

// The type that moves this many bytes in one instruction.
template <int kBytes>
using WordOf = std::tuple_element_t<std::countr_zero(unsigned{kBytes}),
                                    std::tuple<uint8_t, uint16_t, uint32_t, uint2, uint4>>;

// Calls `work.operator()<Word>()` with the widest word whose size divides `bytes`, which is even.
// To ask for several sizes and addresses at once, join them with `|`.
template <class Work>
void DispatchWord(uint64_t bytes, const Work& work) {
  if (bytes % 16 == 0) return work.template operator()<uint4>();
  if (bytes % 8 == 0) return work.template operator()<uint2>();
  bytes % 4 == 0 ? work.template operator()<uint32_t>() : work.template operator()<uint16_t>();
}

// A Pack that stays as it was loaded until its elements are used. The compiler takes a Pack of
// 16-bit elements apart at once, so that each load waits for the one before it.
template <class T, int kCount = Pack<T>::kSize>
struct Words {
  static constexpr int kSize = kCount;
  using Bits = WordOf<kCount * sizeof(T)>;

  __device__ static Words Load(const T* from) { return {*reinterpret_cast<const Bits*>(from)}; }
  __device__ Wide<T> operator[](int e) const {
    uint32_t words[4] = {};
    memcpy(words, &bits, sizeof bits);
    if constexpr (sizeof(T) == 8) {
      return __hiloint2double(words[2 * e + 1], words[2 * e]);
    } else if constexpr (sizeof(T) == 4) {
      return __uint_as_float(words[e]);
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      return __uint_as_float(e % 2 == 0 ? words[e / 2] << 16 : words[e / 2] & 0xFFFF0000U);
    } else {
      return Widen(Float16{static_cast<uint16_t>(words[e / 2] >> e % 2 * 16)});
    }
  }

  Bits bits;
};

// Rounds the values, and stores them in one instruction.
template <class T, int kSize>
__device__ inline void StoreNarrowed(const Wide<T> (&values)[kSize], T* to) {
  Pack<T, kSize> pack;
#pragma unroll
  for (int e = 0; e < kSize; ++e) pack.at[e] = Narrow<T>(values[e]);
  pack.StoreWhole(to);
}

// The number of bytes by which an address lies past a 16-byte boundary.
__host__ __device__ inline int Misalignment(const void* memory) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(memory) % 16);
}

// Divides numbers below 2^31 by a fixed divisor, using a multiplication.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value)
      : value_(static_cast<unsigned>(value)),
        shift_(std::bit_width(value_ - 1)),
        factor_(static_cast<unsigned>(
            (uint64_t{1} << 32) * ((uint64_t{1} << shift_) - value_) / value_ + 1)) {}

  __host__ __device__ int value() const { return static_cast<int>(value_); }
  __device__ friend unsigned operator/(unsigned n, const Divisor& d) {
    return (__umulhi(n, d.factor_) + n) >> d.shift_;
  }
  __device__ friend unsigned operator%(unsigned n, const Divisor& d) {
    return n - n / d * d.value_;
  }

 private:
  unsigned value_ = 1, shift_ = 0, factor_ = 0;
};

struct Plus {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// It ignores a NaN, which makes the sum of exponentials NaN anyway.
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

// Calls `use(i, load(i))` for i from `first` to `end`, by `stride`, with several loads in flight.
// In a plain loop of unknown length, the compiler would wait for each load before it issued the
// next.
template <int kTogether, class Load, class Use>
__device__ inline void ForLoaded(int first, int end, int stride, const Load& load, const Use& use) {
#pragma unroll 1
  for (; first < end; first += kTogether * stride) {
    decltype(load(0)) values[kTogether] = {};
#pragma unroll
    for (int k = 0; k < kTogether; ++k) {
      if (first + k * stride < end) values[k] = load(first + k * stride);
    }
#pragma unroll
    for (int k = 0; k < kTogether; ++k) {
      if (first + k * stride < end) use(first + k * stride, values[k]);
    }
  }
}

__device__ inline unsigned SharedAddress(const void* memory) {
  return static_cast<unsigned>(__cvta_generic_to_shared(memory));
}

__device__ inline int64_t GridThread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t GridThreads() { return int64_t{gridDim.x} * blockDim.x; }

}  // namespace lamina::cuda

// Warp-level GEMMs of fp32 matrices on tensor cores. They need Ampere or later.
#pragma once

#include "backends/cuda/kernels/common.cuh"

namespace lamina::cuda {

// The accumulators for one warp's part of a GEMM: 16 kDown rows and 8 kAcross columns.
template <int kDown, int kAcross>
class WarpSums {
 public:
  // Adds a(m, k) b(k, n) for k in [begin, end), in steps of eight. The operands are cut to TF32.
  // With `tf32x3`, the bits that this drops are multiplied too (3xTF32), which is as accurate as
  // fp32. With `kPairs`, a lane takes two neighbouring k of each eight, which suits other leading
  // dimensions.
  template <bool kPairs = false, class A, class B>
  __device__ void Add(bool tf32x3, int begin, int end, const A& a, const B& b) {
    if (tf32x3) {
#pragma unroll 1
      for (int k = begin; k < end; k += 8) AddEight<true, kPairs>(k, a, b);
    } else {
#pragma unroll 4
      for (int k = begin; k < end; k += 8) AddEight<false, kPairs>(k, a, b);
    }
  }

  // Adds eight values of k from operands that are in registers, where each lane of a group holds
  // two of the eight. a(i, e) is in row 16 i + Group() + e % 2 * 8, at the lane's k number e / 2.
  // b(j, e) is in column 8 j + Group(), at the lane's k number e.
  template <bool kTf32x3, class A, class B>
  __device__ void AddHeld(const A& a, const B& b) {
    Fragment<2, kTf32x3> right[kAcross];
#pragma unroll
    for (int j = 0; j < kAcross; ++j) {
      for (int e = 0; e < 2; ++e) right[j].Set(e, b(j, e));
    }
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
      Fragment<4, kTf32x3> left;
      for (int e = 0; e < 4; ++e) left.Set(e, a(i, e));
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        if constexpr (kTf32x3) {
          // Tensor cores round their sums towards 0, so the running total is accumulated outside
          // them.
          float part[4] = {};
          Mma(left.low, right[j].high, part);
          Mma(left.high, right[j].low, part);
          Mma(left.high, right[j].high, part);
          for (int e = 0; e < 4; ++e) sums_[i][j][e] += part[e];
        } else {
          Mma(left.high, right[j].high, sums_[i][j]);
        }
      }
    }
  }

  // The lanes of a warp are eight groups of four.
  __device__ static int Group() { return threadIdx.x % kWarp / 4; }
  __device__ static int Member() { return threadIdx.x % 4; }
  // A lane has four accumulators in each 16 x 8 fragment. Number e is at Row(e) and Column(e).
  __device__ static int Row(int e) { return Group() + e / 2 * 8; }
  __device__ static int Column(int e) { return 2 * Member() + e % 2; }
  __device__ float& at(int e) { return sums_[0][0][e]; }
  __device__ float at(int down, int across, int e) const { return sums_[down][across][e]; }

  // Stores the sums in a matrix in shared memory, whose leading dimension must be even.
  __device__ void Store(float* to, int ld) const {
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        float* own = to + (16 * i + Group()) * ld + 8 * j + 2 * Member();
        const float(&sums)[4] = sums_[i][j];
        *reinterpret_cast<float2*>(own) = {sums[0], sums[1]};
        *reinterpret_cast<float2*>(own + 8 * ld) = {sums[2], sums[3]};
      }
    }
  }
  __device__ void StoreTransposed(float* to, int ld) const {
#pragma unroll
    for (int i = 0; i < kDown; ++i) {
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        for (int e = 0; e < 4; ++e) to[(8 * j + Column(e)) * ld + 16 * i + Row(e)] = sums_[i][j][e];
      }
    }
  }

 private:
  template <int kCount, bool kTf32x3>
  struct Fragment {
    __device__ void Set(int i, float value) {
      high[i] = __float_as_uint(value);
      if constexpr (!kTf32x3) return;
#if __CUDA_ARCH__ >= 800
      asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(high[i]) : "f"(value));
#endif
      low[i] = __float_as_uint(value - __uint_as_float(high[i]));
    }

    uint32_t high[kCount] = {}, low[kCount] = {};
  };

  __device__ static void Mma([[maybe_unused]] const uint32_t (&a)[4],
                             [[maybe_unused]] const uint32_t (&b)[2],
                             [[maybe_unused]] float (&c)[4]) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
  }

  template <bool kTf32x3, bool kPairs, class A, class B>
  __device__ void AddEight(int k, const A& a, const B& b) {
    const auto depth = [&](int e) { return k + (kPairs ? 2 * Member() + e : Member() + 4 * e); };
    AddHeld<kTf32x3>([&](int i, int e) { return a(16 * i + Group() + e % 2 * 8, depth(e / 2)); },
                     [&](int j, int e) { return b(depth(e), 8 * j + Group()); });
  }

  float sums_[kDown][kAcross][4] = {};
};

// Returns the block's dynamic shared memory. Call it once, from whole warps. The shuffle keeps the
// compiler from reading the address from the hardware again at each use, which is slow.
__device__ inline float* SharedFloats() {
  extern __shared__ __align__(128) float4 dynamic_shared[];
  const auto address = SharedAddress(dynamic_shared);
  return static_cast<float*>(__cvta_shared_to_generic(__shfl_sync(kAllLanes, address, 0)));
}

}  // namespace lamina::cuda

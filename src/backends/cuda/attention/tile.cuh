// Some steps of one head, in shared memory.
#pragma once

#include "backends/cuda/kernels/common.cuh"

namespace lamina::cuda::attention {

// A warp holds its 16 rows of a product as fragments of 8 columns. A lane's element e of a fragment
// is in row Group() + e / 2 * 8, and column 2 Member() + e % 2.
template <int kColumns>
using Sums = float[kColumns / 8][4];

__device__ inline int Lane() { return threadIdx.x % kWarp; }
__device__ inline int Group() { return Lane() / 4; }
__device__ inline int Member() { return threadIdx.x % 4; }
__device__ inline int WarpRow() { return threadIdx.x / kWarp * 16; }

// Copies kBytes, or writes as many zeros. From Ampere on it is asynchronous.
template <int kBytes>
__device__ inline void CopyOrZero(void* to, const void* from, bool copies) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)),
                 "l"(from), "r"(copies ? 16 : 0));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(SharedAddress(to)),
                 "l"(from), "n"(kBytes), "r"(copies ? kBytes : 0));
  }
#else
  using Words = Pack<uint32_t, kBytes / 4>;
  *static_cast<Words*>(to) = copies ? *static_cast<const Words*>(from) : Words{};
#endif
}

__device__ inline void AwaitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Two floats as the 16-bit elements of one word.
template <class T>
__device__ inline uint32_t PackPair(float low, float high) {
  uint32_t word;
  if constexpr (std::is_same_v<T, Float16>) {
    const __half2 pair = __floats2half2_rn(low, high);
    memcpy(&word, &pair, sizeof word);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    memcpy(&word, &pair, sizeof word);
  }
  return word;
}

// Those steps where they lie in global memory.
template <class T>
struct Steps {
  T* first;
  int ld;
  int count;  // It may be more than a tile holds, or less than 0.
  int width;
};

// It has wgmma's 128-byte swizzle, in which ldmatrix has no bank conflicts either: panels of 128
// bytes a row, within which a row's 16-byte chunks are permuted by its number. What lies beyond the
// head's width, or its steps, is zero.
template <class T, int kRows, int kWidth>
struct Tile {
  static constexpr int kChunk = Pack<T>::kSize;
  static constexpr int kChunks = kWidth / kChunk;
  static constexpr int kPanelBytes = kRows * 128;
  static constexpr int kBytes = (kChunks + 7) / 8 * kPanelBytes;

  __device__ T* Chunk(int row, int chunk) const {
    return reinterpret_cast<T*>(memory + chunk / 8 * kPanelBytes + row * 128 +
                                ((chunk ^ row) & 7) * 16);
  }
  __device__ T* At(int row, int column) const {
    return Chunk(row, column / kChunk) + column % kChunk;
  }

  // By the whole block. If the width is whole chunks, so are a head's offsets.
  template <int kThreads>
  __device__ void Fetch(const Steps<const T>& steps) const {
    if (steps.width % kChunk != 0) return FetchElements(*this, steps);
    constexpr int kRowsAtOnce = kThreads / kChunks;
    const int chunk = threadIdx.x % kChunks;
    const int own_row = threadIdx.x / kChunks;
    const T* from = steps.first + (own_row * steps.ld + chunk * kChunk);
    const auto copy = [&](const auto& is_inside) {
#pragma unroll
      for (int row = 0; row < kRows; row += kRowsAtOnce) {
        // Eight rows further on, the swizzle is the same.
        T* to = Chunk(own_row + row % 8, chunk) + row / 8 * 8 * 128 / sizeof(T);
        if (kRowsAtOnce <= kRows || own_row < kRows)
          CopyOrZero<16>(to, from + row * steps.ld, is_inside(own_row + row));
      }
    };
    if (steps.count >= kRows && steps.width == kWidth) return copy([](int) { return true; });
    copy([&](int row) { return row < steps.count && chunk * kChunk < steps.width; });
  }

  // Writes the warp's rows to global memory, by way of the same rows of the tile.
  __device__ void Store(const Sums<kWidth>& sums, const Steps<T>& steps) const {
    __syncwarp();
#pragma unroll
    for (int j = 0; j < kWidth / 8; ++j) {
#pragma unroll
      for (int e = 0; e < 4; e += 2) {
        T* to = At(WarpRow() + Group() + 4 * e, 8 * j + 2 * Member());
        if constexpr (sizeof(T) == 2) {
          *reinterpret_cast<uint32_t*>(to) = PackPair<T>(sums[j][e], sums[j][e + 1]);
        } else {
          *reinterpret_cast<float2*>(to) = {sums[j][e], sums[j][e + 1]};
        }
      }
    }
    __syncwarp();
    if (steps.width % kChunk != 0) return StoreElements(*this, steps);
#pragma unroll
    for (int i = 0; i < 16 * kChunks; i += kWarp) {
      const int row = WarpRow() + (i + Lane()) / kChunks;
      const int chunk = (i + Lane()) % kChunks;
      if (row < steps.count && chunk * kChunk < steps.width) {
        *reinterpret_cast<uint4*>(steps.first + int64_t{row} * steps.ld + chunk * kChunk) =
            *reinterpret_cast<const uint4*>(Chunk(row, chunk));
      }
    }
  }

  char* memory;

 private:
  __device__ static void FetchElements(Tile tile, Steps<const T> steps) {
#pragma unroll 1
    for (int i = threadIdx.x; i < kRows * kWidth; i += blockDim.x) {
      const int row = i / kWidth;
      const int column = i % kWidth;
      const bool inside = row < steps.count && column < steps.width;
      *tile.At(row, column) = inside ? steps.first[int64_t{row} * steps.ld + column] : T{};
    }
  }
  __device__ static void StoreElements(Tile tile, Steps<T> steps) {
#pragma unroll 1
    for (int i = Lane(); i < 16 * kWidth; i += kWarp) {
      const int row = WarpRow() + i / kWidth;
      const int column = i % kWidth;
      if (row < steps.count && column < steps.width)
        steps.first[int64_t{row} * steps.ld + column] = *tile.At(row, column);
    }
  }
};

}  // namespace lamina::cuda::attention

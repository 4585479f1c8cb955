// Kernels over a tall [lines, channels] matrix in which each thread keeps the same few channels,
// so that what it needs of them stays in registers.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/kernels/common.cuh"

namespace lamina::cuda {

// Blocks are `tiles` across and `parts` down. A block's rows of threads take lines in turn.
struct Columns {
  Columns(int64_t all_lines, int64_t all_channels, int pack, int64_t most_parts)
      : channels(all_channels),
        across(static_cast<unsigned>(
            std::min<int64_t>(std::bit_ceil<uint64_t>(channels / pack), kWarp))),
        tiles(static_cast<int>(CeilDiv(channels / pack, across))),
        parts(static_cast<int>(std::clamp<int64_t>(CeilDiv(all_lines, 4 * kBlock / across), 1,
                                                   CeilDiv(most_parts, tiles)))) {}

  Grid grid() const { return {int64_t{tiles} * parts, {across, kBlock / across}}; }

  __device__ int part() const { return blockIdx.x / tiles; }
  __device__ int64_t first_channel(int pack) const {
    return (int64_t{blockIdx.x % tiles} * across + threadIdx.x) * pack;
  }
  __device__ int64_t first_line() const { return int64_t{part()} * blockDim.y + threadIdx.y; }
  __device__ int64_t line_step() const { return int64_t{parts} * blockDim.y; }

  int64_t channels;
  unsigned across;
  int tiles;
  int parts;
};

// Calls `work.operator()<pack>()` with the most elements that one access may take.
template <class T, class Work>
void DispatchPack(int64_t channels, const Work& work) {
  constexpr int kSize = Pack<T>::kSize;
  channels % kSize == 0 ? work.template operator()<kSize>() : work.template operator()<1>();
}

// Adds up the block's rows of threads, and writes the result to `to`, which is at this thread's
// channels.
template <class W, int kSize>
__device__ void StorePart(const W (&sums)[kSize], bool inside, W* to) {
  __shared__ W shared[kSize][kBlock];
  __syncthreads();
  for (int e = 0; e < kSize; ++e) shared[e][threadIdx.y * blockDim.x + threadIdx.x] = sums[e];
  __syncthreads();
  for (int e = threadIdx.y; inside && e < kSize; e += blockDim.y) {
    W sum = 0;
    for (unsigned row = 0; row < blockDim.y; ++row)
      sum += shared[e][row * blockDim.x + threadIdx.x];
    to[e] = sum;
  }
}

// For the kernel that adds the parts up: a channel is a column of a block.
inline Grid PartsGrid(int64_t channels) { return {CeilDiv(channels, 8), {8, 64}}; }

template <class W>
__device__ W SumOfParts(const W* parts, int count, int64_t pitch, bool inside) {
  W sum = 0;
#pragma unroll 8
  for (int p = threadIdx.y; inside && p < count; p += blockDim.y) sum += parts[p * pitch];
  return ColumnAll(sum, Plus());
}

}  // namespace lamina::cuda

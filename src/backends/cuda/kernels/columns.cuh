// Kernels over a tall [lines, channels] matrix in which each thread keeps the same few channels,
// so that what it needs of them stays in registers.
#pragma once

#include <cuda_pipeline.h>

#include <algorithm>
#include <bit>

#include "backends/cuda/kernels/common.cuh"

namespace lamina::cuda {

// How many threads, up to `most`, lie side by side along a line of `packs`, so that few are idle.
// If they take the line in several tiles, each starts a 32-byte sector.
inline unsigned LanesFor(int64_t packs, int most, int packs_in_sector = 2) {
  if (packs <= most) return static_cast<unsigned>(packs);
  int best = most;
  for (int lanes = most; lanes >= most / 2; lanes -= packs_in_sector) {
    if (RoundUp(packs, lanes) * 20 < RoundUp(packs, best) * 19) best = lanes;
  }
  return best;
}

// The grid is `tiles` blocks across and `parts` blocks down. A block's rows of threads take the
// lines round-robin.
struct Columns {
  // All blocks are resident at once, so that no last wave leaves most of the card idle.
  static constexpr int kBlocksTogether = 3;

  Columns(Device& device, int64_t all_lines, int64_t all_channels, int pack, int64_t most_parts)
      : channels(all_channels),
        across(LanesFor(channels / pack, kWarp)),
        tiles(static_cast<int>(CeilDiv(channels / pack, across))),
        parts(static_cast<int>(std::clamp<int64_t>(
            CeilDiv(all_lines, 4 * kBlock / across), 1,
            std::clamp<int64_t>(kBlocksTogether * SpecOf(device).multiprocessors / tiles, 1,
                                most_parts)))) {}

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

// Calls `work.operator()<pack>()`, where `pack` is the most elements that one vectorised access can
// take.
template <class T, class Work>
void DispatchPack(int64_t channels, const Work& work) {
  constexpr int kSize = Pack<T>::kSize;
  channels % kSize == 0 ? work.template operator()<kSize>() : work.template operator()<1>();
}

// Calls `work(i, packs)` for each of this thread's lines, where packs[s] is the pack of from[s] at
// i, or zeros if from[s] is null. Each thread prefetches its next lines into a ring buffer in
// shared memory.
template <int kSize, bool kBackwards = false, class T, int kSources, class Work>
__device__ void ForLines(const Columns& columns, int64_t lines, const T* const (&from)[kSources],
                         const Work& work) {
  using P = Pack<T, kSize>;
  constexpr int kDepth = 9 / kSources;
  __shared__ P ring[kDepth][kSources][kBlock];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  const int64_t first = columns.first_line();
  const auto count =
      static_cast<int>(first < lines ? CeilDiv(lines - first, columns.line_step()) : 0);
  const int64_t step = (kBackwards ? -1 : 1) * columns.line_step() * columns.channels;
  int64_t at =
      (kBackwards ? lines - 1 - first : first) * columns.channels + columns.first_channel(kSize);
  const auto fetch = [&](int slot, int64_t i, bool exists) {
#pragma unroll
    for (int s = 0; s < kSources; ++s) {
      if (!exists || from[s] == nullptr) continue;
      if constexpr (sizeof(P) >= 4) {
        __pipeline_memcpy_async(&ring[slot][s][thread], from[s] + i, sizeof(P));
      } else {
        ring[slot][s][thread] = P::Load(from[s] + i);
      }
    }
    __pipeline_commit();
  };
#pragma unroll
  for (int k = 0; k < kDepth; ++k) fetch(k, at + k * step, k < count);
  for (int k = 0, slot = 0; k < count; ++k, at += step, slot = slot + 1 < kDepth ? slot + 1 : 0) {
    __pipeline_wait_prior(kDepth - 1);
    P packs[kSources] = {};
#pragma unroll
    for (int s = 0; s < kSources; ++s) {
      if (from[s] != nullptr) packs[s] = ring[slot][s][thread].Whole();
    }
    work(at, packs);
    fetch(slot, at + kDepth * step, k + kDepth < count);
  }
}

// Adds up the block's rows of threads. One thread of each column calls `use(e, total)`.
template <class W, int kSize, class Use>
__device__ void SumOverRows(const W (&sums)[kSize], bool inside, const Use& use) {
  __shared__ W shared[kSize][kBlock];
  __syncthreads();
  for (int e = 0; e < kSize; ++e) shared[e][threadIdx.y * blockDim.x + threadIdx.x] = sums[e];
  __syncthreads();
  for (int e = threadIdx.y; inside && e < kSize; e += blockDim.y) {
    W sum = 0;
    for (unsigned row = 0; row < blockDim.y; ++row)
      sum += shared[e][row * blockDim.x + threadIdx.x];
    use(e, sum);
  }
}

// Writes those totals to `to`, which is at this thread's channels.
template <class W, int kSize>
__device__ void StorePart(const W (&sums)[kSize], bool inside, W* to) {
  SumOverRows(sums, inside, [&](int e, W total) { to[e] = total; });
}

// In the kernel that adds up the partial sums, each column of a block's threads takes one channel.
inline constexpr unsigned kPartColumns = 8;
inline constexpr unsigned kPartRows = 64;
inline Grid PartsGrid(int64_t channels) {
  return {CeilDiv(channels, kPartColumns), {kPartColumns, kPartRows}};
}

// The totals of `count` partial sums of shape [kSums, channels], at this thread's channel. Only the
// block's first row of threads gets them.
template <int kSums, class W>
__device__ Pack<W, kSums> SumOfParts(const W* parts, int count, int64_t channels) {
  constexpr int kRowsInWarp = kWarp / kPartColumns;
  __shared__ W of_warps[kSums][kPartRows / kRowsInWarp][kPartColumns];
  const int64_t c = GridThread();
  Pack<W, kSums> sums{};
  const auto load = [&](int p) {
    Pack<W, kSums> part;
    for (int s = 0; s < kSums; ++s) part.at[s] = parts[(p * kSums + s) * channels + c];
    return part;
  };
  ForLoaded<8>(threadIdx.y, c < channels ? count : 0, kPartRows, load, [&](int, const auto& part) {
    for (int s = 0; s < kSums; ++s) sums.at[s] += part.at[s];
  });
  for (int s = 0; s < kSums; ++s) {
    for (int distance = kPartColumns; distance < kWarp; distance *= 2)
      sums.at[s] += __shfl_xor_sync(kAllLanes, sums.at[s], distance);
    if (threadIdx.y % kRowsInWarp == 0)
      of_warps[s][threadIdx.y / kRowsInWarp][threadIdx.x] = sums.at[s];
  }
  __syncthreads();
  for (int s = 0; s < kSums && threadIdx.y == 0; ++s) {
    for (int warp = 1; warp < kPartRows / kRowsInWarp; ++warp)
      sums.at[s] += of_warps[s][warp][threadIdx.x];
  }
  return sums;
}

template <class W>
__global__ void TotalKernel(DependentLaunch dependency, const W* parts, int count, int64_t channels,
                            W* sums) {
  dependency.Await();
  const W sum = SumOfParts<1>(parts, count, channels).at[0];
  if (threadIdx.y == 0 && GridThread() < channels) sums[GridThread()] = sum;
}

// Adds up `count` partial sums, each of which is like `sums`.
template <class W>
void AddUpParts(const W* parts, int count, const Blob& sums) {
  Launch(TotalKernel<W>, sums.device(), PartsGrid(sums.size()), parts, count, sums.size(),
         sums.data<W>());
}

// Whether a sum of rows is worth two kernels. The first keeps its partial sums in the workspace.
inline constexpr int64_t kMostSumParts = 512;
inline bool IsTall(int64_t lines, int64_t channels) { return lines > 1024 && channels <= 1 << 16; }

}  // namespace lamina::cuda

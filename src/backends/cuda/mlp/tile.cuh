// One square tile of a GEMM, computed by a block of eight warps. So few warps cannot hide each
// other's latency, so the main loop has as few instructions as possible.
#pragma once

#include "backends/cuda/kernels/mbarrier.cuh"
#include "backends/cuda/mlp/stage.cuh"

namespace lamina::cuda::mlp {

// An operand is K-major if its rows run along k in memory, and MN-major if they run across it.
enum class Major { kK, kMN };

// The operands are loaded in panels, through a ring buffer in shared memory. Each warp has 32 x 32
// accumulators. If there are more warps than the tile needs, they also split each panel along k.
template <int kSide, int kRing>
class Tile {
 public:
  static constexpr int kFours = kSide * kSide / 4 / kBlock;  // Each thread's packs of four results.
  static constexpr int kDepth = 2048 / kSide;

  __host__ __device__ static int Steps(int depth) { return (depth + kDepth - 1) / kDepth; }
  // The shared memory, in floats, that this many steps need.
  static constexpr int Floats(int steps) { return kStepFloats * std::clamp(steps, 2, kRing); }
  // The position in the tile of this thread's pack number i.
  __device__ static int Row(int i) { return i * kRowsAtOnce + threadIdx.x / (kSide / 4); }
  __device__ static int Column() { return threadIdx.x % (kSide / 4) * 4; }
  static constexpr int kRowsAtOnce = 4 * kBlock / kSide;

  template <Major kMajor>
  static Operand Describe(Device& device, const Matrix& matrix) {
    return InBoxes(device, matrix, Panels<kMajor>::kRows, Panels<kMajor>::kLd);
  }

  __device__ explicit Tile(float* shared) : shared_(shared) {}

  // Computes the tile at (top, left), summed over `steps` panels from `begin` on. It calls
  // `before_b` and fetches b's first panels, then calls `before_a`, and only then reads a.
  template <Major kA, Major kB, class BeforeB, class BeforeA>
  __device__ void Multiply(const Operand& a, const Operand& b, int top, int left, int begin,
                           int steps, bool tf32x3, const BeforeB& before_b,
                           const BeforeA& before_a) const {
    __shared__ MBarrier filled[kRing];
    const int mapped = a.mapped + b.mapped;
    if (threadIdx.x == 0 && mapped > 0) {
      if (a.mapped) PrefetchMap(&a.map);
      if (b.mapped) PrefetchMap(&b.map);
      for (MBarrier& each : filled) each.Init(mapped);
      MBarrier::Publish();
    }
    __syncthreads();
    const auto fetch_a = [&](int step, int slot) {
      Panels<kA>::Fetch(a, top, begin + step * kDepth, shared_ + slot * kStepFloats, filled[slot]);
    };
    const auto fetch_b = [&](int step, int slot) {
      Panels<kB>::Fetch(b, left, begin + step * kDepth, shared_ + slot * kStepFloats + kPanelFloats,
                        filled[slot]);
    };
    before_b();
#pragma unroll 1
    for (int step = 0; step < min(steps, kRing - 1); ++step) fetch_b(step, step);
    before_a();
#pragma unroll 1
    for (int step = 0; step < kRing - 1; ++step) {
      if (step < steps) fetch_a(step, step);
      __pipeline_commit();
    }

    const int warp = threadIdx.x / kWarp;
    const int down = warp % kSquares / (kSide / 32) * 32;
    const int across = warp % (kSide / 32) * 32;
    const int slice = warp / kSquares;
    const float* own_a = shared_ + Panels<kA>::At(down, slice * kSliceDepth);
    const float* own_b = shared_ + kPanelFloats + Panels<kB>::At(across, slice * kSliceDepth);
    WarpSums<2, 4> sums;
#pragma unroll 1
    for (int step = 0, slot = 0, last = kRing - 1, parity = 0; step < steps; ++step) {
      __pipeline_wait_prior(kRing - 2);
      __syncthreads();
      if (step + kRing - 1 < steps) {
        fetch_b(step + kRing - 1, last);
        fetch_a(step + kRing - 1, last);
      }
      __pipeline_commit();
      if (mapped > 0) filled[slot].Await(parity);
      sums.Add(
          tf32x3, 0, kSliceDepth,
          [&](int m, int k) { return own_a[slot * kStepFloats + Panels<kA>::At(m, k)]; },
          [&](int k, int n) { return own_b[slot * kStepFloats + Panels<kB>::At(n, k)]; });
      last = slot;
      if (++slot == kRing) slot = 0, parity ^= 1;
    }
    __syncthreads();
    sums.Store(shared_ + (slice * kSide + down) * kSumsLd + across, kSumsLd);
    __syncthreads();
  }

  // This thread's pack number i of the result. Call it after Multiply.
  __device__ Four Sum(int i) const {
    const float* first = shared_ + Row(i) * kSumsLd + Column();
    Four sum = Four::Load(first);
#pragma unroll
    for (int slice = 1; slice < kSlices; ++slice) {
      const Four part = Four::Load(first + slice * kSide * kSumsLd);
      for (int e = 0; e < 4; ++e) sum.at[e] += part.at[e];
    }
    return sum;
  }

 private:
  static constexpr int kSquares = kSide * kSide / 1024;
  static constexpr int kSlices = kBlock / kWarp / kSquares;
  static constexpr int kSliceDepth = kDepth / kSlices;
  static constexpr int kSumsLd = kSide + 8;
  static constexpr int kPanelFloats = kDepth * kSumsLd;
  static constexpr int kStepFloats = 2 * kPanelFloats;

  // The panels of one operand. Their rows are padded to avoid bank conflicts.
  template <Major kMajor>
  struct Panels {
    static constexpr bool kKMajor = kMajor == Major::kK;
    static constexpr int kRows = kKMajor ? kSide : kDepth;
    static constexpr int kColumns = kKMajor ? kDepth : kSide;
    static constexpr int kLd = kColumns + (kKMajor ? 4 : 8);

    __device__ static int At(int line, int k) { return kKMajor ? line * kLd + k : k * kLd + line; }

    __device__ static void Fetch(const Operand& from, int line, int k, float* to,
                                 MBarrier& filled) {
      const int top = kKMajor ? line : k;
      const int left = kKMajor ? k : line;
      if (!from.mapped) {
        IsAligned(from.matrix) ? ByThreads<4>(from.matrix, top, left, to)
                               : ByThreads<1>(from.matrix, top, left, to);
      } else if (threadIdx.x == 0) {
        filled.Announce(4 * kRows * kLd);
        filled.FetchBox(&from.map, top, left, to);
      }
    }

    template <int kCount>
    __device__ static void ByThreads(const Matrix& from, int top, int left, float* to) {
      constexpr int kAcross = kColumns / kCount;
      const int column = threadIdx.x % kAcross * kCount;
      const int rows = left + column < from.columns ? from.rows - top : 0;
#pragma unroll 1
      for (int row = threadIdx.x / kAcross; row < kRows; row += kBlock / kAcross)
        FetchOrZero<kCount>(to + row * kLd + column,
                            from.data + (top + row) * from.ld + left + column, row < rows);
    }
  };

  float* shared_;
};

// Calls `work.operator()<side>()`.
template <class Work>
void DispatchSide(bool large, const Work& work) {
  large ? work.template operator()<64>() : work.template operator()<32>();
}

}  // namespace lamina::cuda::mlp

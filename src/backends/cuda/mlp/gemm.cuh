// The GEMM of one stage, forward or backward. A small batch has too few tiles to fill the card, so
// on Hopper it uses split-K: each block of a cluster computes a partial sum of one tile, and then
// reduces and stores some of the tile's rows.
#pragma once

#include "backends/cuda/mlp/tile.cuh"

namespace lamina::cuda::mlp::gemm {

inline constexpr int kLargestCluster = 8;
// The depth of the pipeline, in panels. The short ring fits the 99 kB of shared memory that a block
// may have on consumer cards.
inline constexpr int kLongRing = 5;
inline constexpr int kShortRing = 4;
// What TMA needs. The linker aligns shared memory to only 16 bytes, so a linked kernel gets this
// much more of it, and aligns it itself.
inline constexpr int kSharedAlignment = 128;

template <bool kForward>
inline constexpr Major kWeightMajor = kForward ? Major::kK : Major::kMN;

struct Arguments {
  Operand left, weight;
  Batch batch;
  Stage stage;
  SourceGradient dx;
  int width, depth;  // The GEMM's n and k.
  Divisor tiles_down, splits;
  int split_steps;
  Divisor rows_each;  // The rows of a tile that each of its blocks reduces.
};

// The shared memory in which a block receives the split-K partial sums of the rows that it reduces:
// [splits, rows_each, kSide]. The blocks of a cluster write to each other's buffers, and each
// counts the arriving bytes with an mbarrier, so no fence is needed.
template <int kSide>
class SplitKBuffer {
 public:
  static constexpr int kFloats = (kSide + kLargestCluster) * kSide;

  __device__ SplitKBuffer(const Arguments& a, int split, float* shared)
      : a_(a), split_(split), sums_(shared) {
    if (!clustered()) return;
    if (threadIdx.x == 0) {
      barrier().Init(1);
      MBarrier::Publish();
    }
    LAMINA_ON_HOPPER("barrier.cluster.arrive.relaxed;" ::: "memory");
  }

  // Waits until all of the cluster's blocks are ready. Call it before Exchange.
  __device__ void AwaitCluster() const {
    if (!clustered()) return;
    LAMINA_ON_HOPPER("barrier.cluster.wait;" ::: "memory");
  }

  template <int kRing>
  __device__ void Exchange(const Tile<kSide, kRing>& tile) const {
    if (clustered() && threadIdx.x == 0) {
      const int rows = min(a_.rows_each.value(), kSide - split_ * a_.rows_each.value());
      barrier().Announce(4 * kSide * max(rows, 0) * a_.splits.value());
    }
#pragma unroll
    for (int i = 0; i < tile.kFours; ++i) {
      float* to = sums_ + (split_ * a_.rows_each.value() + tile.Row(i) % a_.rows_each) * kSide +
                  tile.Column();
      clustered() ? barrier().Send(tile.Sum(i), to, tile.Row(i) / a_.rows_each)
                  : tile.Sum(i).Store(to);
    }
    clustered() ? barrier().Await(0) : __syncthreads();
  }

  __device__ float Sum(int i) const {
    float sum = sums_[i];
#pragma unroll
    for (int split = 1; split < kLargestCluster; ++split) {
      if (split < a_.splits.value()) sum += sums_[split * a_.rows_each.value() * kSide + i];
    }
    return sum;
  }

 private:
  __device__ bool clustered() const { return a_.splits.value() > 1; }

  __device__ static MBarrier& barrier() {
    __shared__ MBarrier instance;
    return instance;
  }

  const Arguments& a_;
  int split_;
  float* sums_;
};

// With kFormula, a forward pass has a linked formula for its activation, and a backward pass also
// stores `dx.unmultiplied`.
template <int kSide, int kRing, bool kForward, bool kFormula = false>
__device__ __forceinline__ void Run(DependentLaunch dependency, const Arguments& a) {
  const Stage& stage = a.stage;
  float* shared = SharedFloats();
  if (kFormula) shared += -SharedAddress(shared) % kSharedAlignment / sizeof(float);
  const int split = blockIdx.x % a.splits;
  const SplitKBuffer<kSide> partials(a, split, shared);
  const Tile<kSide, kRing> tile(shared + partials.kFloats);
  const int top = blockIdx.x / a.splits % a.tiles_down * kSide;
  const int left = blockIdx.x / a.splits / a.tiles_down * kSide;
  const int first_step = split * a.split_steps;
  const int steps = min(a.split_steps, tile.Steps(a.depth) - first_step);

  // This thread finishes every kBlock'th of the block's `count` sums, which are all in one column.
  constexpr int kRowsAtOnce = kBlock / kSide;
  const int column = left + threadIdx.x % kSide;
  const int first_row = top + split * a.rows_each.value();
  const int end_row = min(first_row + a.rows_each.value(), min(top + kSide, a.batch.rows));
  const int count = column < a.width ? (end_row - first_row) * kSide : 0;
  int row = first_row + threadIdx.x / kSide;

  const float bias = kForward && stage.bias != nullptr && count > 0 ? stage.bias[column] : 0;
  int64_t real_rows = 0;
  tile.template Multiply<Major::kK, kWeightMajor<kForward>>(
      a.left, a.weight, top, left, first_step * tile.kDepth, steps, a.batch.tf32x3, [] {},
      [&] {
        if constexpr (kForward && kFormula) Prefetch(stage.formula);
        partials.AwaitCluster();
        dependency.Await();
        if constexpr (kForward && kFormula) real_rows = a.batch.step->rows;
      });
  if constexpr (kForward) {
    partials.Exchange(tile);
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += kBlock, row += kRowsAtOnce) {
      const float z = partials.Sum(i) + bias;
      Output output;
      if constexpr (kFormula) {
        output = FormulaOutputOf(stage, *a.batch.step, real_rows, row, column, z);
      } else {
        output = OutputOf(stage, *a.batch.step, row * a.width + column, z);
      }
      stage.y[row * a.width + column] = output.y;
      stage.dz[row * stage.dz_ld() + column] = output.derivative;
    }
  } else {
    // The activation derivatives are loaded a few iterations ahead, the first ones during the
    // exchange.
    constexpr int kAhead = 4;
    const int stride = kRowsAtOnce * a.dx.ld;
    float* to = a.dx.to + row * a.dx.ld + column;
    float derivatives[kAhead];
    const auto derivative = [&](int i, int ahead) {
      return a.dx.multiplies && i + ahead * kBlock < count ? to[ahead * stride] : 1;
    };
    for (int k = 0; k < kAhead; ++k) derivatives[k] = derivative(threadIdx.x, k);
    partials.Exchange(tile);
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += kBlock, to += stride) {
      const float sum = partials.Sum(i);
      *to = sum * derivatives[0];
      if constexpr (kFormula) a.dx.unmultiplied[to - a.dx.to] = sum;
      for (int k = 1; k < kAhead; ++k) derivatives[k - 1] = derivatives[k];
      derivatives[kAhead - 1] = derivative(i, kAhead);
    }
  }
}

}  // namespace lamina::cuda::mlp::gemm

// The GEMM of one stage, forward or backward. A small batch has too few tiles to fill the card, so
// on Hopper it uses split-K: each block of a cluster computes a partial sum of one tile, and then
// reduces and stores some of the tile's rows.
#include "backends/cuda/kernels/loop.cuh"
#include "backends/cuda/mlp/tile.cuh"

namespace lamina::cuda::mlp {
namespace {

constexpr int kLargestCluster = 8;
// The depth of the pipeline, in panels. The short ring fits the 99 kB of shared memory that a block
// may have on consumer cards.
constexpr int kLongRing = 5;
constexpr int kShortRing = 4;

template <bool kForward>
constexpr Major kWeightMajor = kForward ? Major::kK : Major::kMN;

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

template <int kSide, int kRing, bool kForward>
__global__ void __launch_bounds__(kBlock, 2)
    GemmKernel(DependentLaunch dependency, const __grid_constant__ Arguments a) {
  const Stage& stage = a.stage;
  float* shared = SharedFloats();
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
  if (kForward) PrefetchCode(stage);
  tile.template Multiply<Major::kK, kWeightMajor<kForward>>(
      a.left, a.weight, top, left, first_step * tile.kDepth, steps, a.batch.tf32x3, [] {},
      [&] {
        partials.AwaitCluster();
        dependency.Await();
      });
  if constexpr (kForward) {
    partials.Exchange(tile);
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += kBlock, row += kRowsAtOnce) {
      const auto [y, derivative] =
          OutputOf(stage, *a.batch.step, row, column, partials.Sum(i) + bias);
      stage.y[row * a.width + column] = y;
      stage.dz[row * stage.dz_ld() + column] = derivative;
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
      if (a.dx.unmultiplied != nullptr) a.dx.unmultiplied[to - a.dx.to] = sum;
      for (int k = 1; k < kAhead; ++k) derivatives[k - 1] = derivatives[k];
      derivatives[kAhead - 1] = derivative(i, kAhead);
    }
  }
}

// The largest split-K factor with which all clusters run at once, at `together` blocks for each
// multiprocessor. A cluster must lie within one group of multiprocessors (a GPC). Cards of the same
// model differ in the sizes of their groups, but must give the same bits, so this counts only what
// all of them have.
int SplitsFor(const GpuSpec& card, int64_t tiles, int depth, int together) {
  constexpr int kLeastDepth = 128;
  constexpr int kLargestGroup = 18;
  constexpr int kUsualGroup = 16;
  const int groups = card.multiprocessors / kLargestGroup;
  auto splits = static_cast<int>(std::min<int64_t>(std::min(kLargestCluster, card.largest_cluster),
                                                   CeilDiv(depth, kLeastDepth)));
  while (splits > 1 && groups * (together * kUsualGroup / splits) < tiles) --splits;
  return splits;
}

template <int kSide, int kRing>
constexpr int SharedBytes(int steps = kRing) {
  return 4 * (Tile<kSide, kRing>::Floats(steps) + SplitKBuffer<kSide>::kFloats);
}

template <int kRing>
bool HasRoomForRing(const GpuSpec& card) {
  return std::max(SharedBytes<32, kRing>(), SharedBytes<64, kRing>()) <=
         card.dynamic_shared_bytes();
}

template <int kRing, bool kForward>
void LaunchGemm(const Batch& batch, const Stage& stage, SourceGradient dx) {
  const GpuSpec& card = SpecOf(*batch.device);
  const int width = kForward ? stage.out : stage.in;
  const int depth = kForward ? stage.in : stage.out;
  // Large tiles read less memory, and small ones have lower latency. Large ones fill the card only
  // with split-K.
  const bool large = int64_t{batch.rows} * width * depth > 1 << 26;
  DispatchSide(large && batch.rows > 32 && card.largest_cluster > 1, [&]<int kSide>() {
    const int64_t down = CeilDiv(batch.rows, kSide);
    const int64_t tiles = down * CeilDiv(width, kSide);
    using T = Tile<kSide, kRing>;
    const int together = large && 2 * SharedBytes<kSide, kRing>() <= card.shared_bytes ? 2 : 1;
    const auto split_steps =
        static_cast<int>(CeilDiv(T::Steps(depth), SplitsFor(card, tiles, depth, together)));
    const auto splits = static_cast<int>(CeilDiv(T::Steps(depth), split_steps));
    const Matrix left{kForward ? stage.x : stage.dz, kForward ? stage.in : stage.dz_ld(),
                      batch.rows, depth};
    const Arguments arguments{T::template Describe<Major::kK>(*batch.device, left),
                              T::template Describe<kWeightMajor<kForward>>(
                                  *batch.device, {stage.weight, stage.in, stage.out, stage.in}),
                              batch,
                              stage,
                              dx,
                              width,
                              depth,
                              Divisor(down),
                              Divisor(splits),
                              split_steps,
                              Divisor(CeilDiv(kSide, splits))};
    Launch(GemmKernel<kSide, kRing, kForward>, *batch.device,
           {tiles * splits, kBlock, splits, SharedBytes<kSide, kRing>(split_steps)}, arguments);
  });
}

template <bool kForward>
void Multiply(const Batch& batch, const Stage& stage, SourceGradient dx) {
  HasRoomForRing<kLongRing>(SpecOf(*batch.device))
      ? LaunchGemm<kLongRing, kForward>(batch, stage, dx)
      : LaunchGemm<kShortRing, kForward>(batch, stage, dx);
}

}  // namespace

// The weight gradient kernel needs less shared memory than these, and the fused head adapts to what
// there is.
bool RunsOn(const GpuSpec& card) {
  return card.has_ampere_kernels() && HasRoomForRing<kShortRing>(card);
}

void Forward(const Batch& batch, const Stage& stage) { Multiply<true>(batch, stage, {}); }

void Backward(const Batch& batch, const Stage& stage, SourceGradient dx) {
  if (dx.to != nullptr) Multiply<false>(batch, stage, dx);
}

void StartBackward(const Batch& batch, const Stage& stage, const float* dy) {
  Loop::Run(
      *batch.device, batch.rows, stage.out,
      [dz = stage.derivatives(), dy, width = stage.out] __device__(int64_t row, int64_t column) {
        dz.to[row * dz.ld + column] *= dy[row * width + column];
        if (dz.unmultiplied != nullptr)
          dz.unmultiplied[row * dz.ld + column] = dy[row * width + column];
      });
}

}  // namespace lamina::cuda::mlp

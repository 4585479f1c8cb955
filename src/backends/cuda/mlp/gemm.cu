// Chooses the tiles and the split of a stage's GEMM, and launches it.
#include "backends/cuda/kernels/loop.cuh"
#include "backends/cuda/mlp/gemm.cuh"

namespace lamina::cuda::mlp {
namespace {

using namespace gemm;

template <int kSide, int kRing, bool kForward>
__global__ void __launch_bounds__(kBlock, 2)
    GemmKernel(DependentLaunch dependency, const __grid_constant__ Arguments a) {
  Run<kSide, kRing, kForward>(dependency, a);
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
  return std::max(SharedBytes<32, kRing>(), SharedBytes<64, kRing>()) + kSharedAlignment <=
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
    Grid grid{tiles * splits, kBlock, splits, SharedBytes<kSide, kRing>(split_steps)};
    if (kForward ? stage.formula.exists() : dx.unmultiplied != nullptr) {
      const std::string name = (kForward ? "forward_" : "backward_") + std::to_string(kSide) + "_" +
                               std::to_string(kRing);
      grid.shared_bytes += kSharedAlignment;
      LaunchLinked(batch, name, grid, arguments);
    } else {
      Launch(GemmKernel<kSide, kRing, kForward>, *batch.device, grid, arguments);
    }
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

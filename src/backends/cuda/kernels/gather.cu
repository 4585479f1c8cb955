#include <bit>

#include "backends/cuda/kernels/common.cuh"
#include "ops/gather.h"

namespace lamina::cuda {
namespace {

struct LabelRows {
  const uint32_t* from;
  uint32_t* to;
  int64_t words;  // The words in a row.
};

constexpr int kMovesEach = 8;

// Each row has blockDim.x threads in each of `parts` blocks, and they move kSize elements at a
// time. No kernel of a step writes the data set, so it can be read while the previous step is still
// finishing.
template <class From, class T, int kSize>
__global__ void GatherKernel(DependentLaunch dependency, RowOrder order, const StepInfo* step,
                             const From* data, Wide<T> mean, Wide<T> scale, T* batch, int64_t rows,
                             int64_t width, int parts, LabelRows labels) {
  const int64_t row = int64_t{blockIdx.x / parts} * blockDim.y + threadIdx.y;
  if (row >= rows) return dependency.Await();
  const int64_t source = order.RowOf(*step, row);
  const int64_t first = blockIdx.x % parts * blockDim.x + threadIdx.x;
  const int64_t threads = int64_t{parts} * blockDim.x;
  Pack<From, kSize> in[kMovesEach] = {};
#pragma unroll
  for (int k = 0; k < kMovesEach; ++k) {
    const int64_t i = (first + k * threads) * kSize;
    if (i < width) in[k] = Pack<From, kSize>::Load(data + source * width + i);
  }
  const uint32_t first_label =
      first < labels.words ? labels.from[source * labels.words + first] : 0;
  dependency.Await();
#pragma unroll
  for (int k = 0; k < kMovesEach; ++k) {
    const int64_t i = (first + k * threads) * kSize;
    Pack<T, kSize> out;
#pragma unroll
    for (int e = 0; e < kSize; ++e) out.at[e] = Narrow<T>((in[k].at[e] - mean) * scale);
    if (i < width) out.Store(batch + row * width + i);
  }
  for (int64_t i = first; i < labels.words; i += threads) {
    labels.to[row * labels.words + i] =
        i == first ? first_label : labels.from[source * labels.words + i];
  }
}

void Gather(const GatherRowsOp& op) {
  const int64_t rows = op.batch.features.shape()[0];
  const int64_t width = op.batch.features.shape().row_size();
  const LabelRows labels{static_cast<const uint32_t*>(op.data.labels.raw()),
                         static_cast<uint32_t*>(op.batch.labels.raw()),
                         op.batch.labels.bytes() / rows / 4};
  DispatchFloating(op.batch.features.dtype(), [&]<class T>() {
    Dispatch<uint8_t, Wide<T>>(op.data.features.dtype(), [&]<class From>() {
      constexpr int kSize = Pack<Wide<T>>::kSize;
      const bool packed = width % kSize == 0 && Misalignment(op.data.features.raw()) == 0;
      const int64_t moves = packed ? width / kSize : width;
      const auto across = static_cast<unsigned>(
          std::min<int64_t>(std::bit_ceil<uint64_t>(std::max(moves, labels.words)), kWarp));
      const auto parts =
          static_cast<int>(CeilDiv(std::max(moves, labels.words), kMovesEach * kWarp));
      const unsigned down = 2 * kWarp / across;  // Small blocks spread over the card.
      Launch(packed ? GatherKernel<From, T, kSize> : GatherKernel<From, T, 1>,
             op.batch.features.device(), {CeilDiv(rows, down) * parts, {across, down}}, op.order,
             op.step, op.data.features.data<From>(), static_cast<Wide<T>>(op.mean),
             static_cast<Wide<T>>(op.scale), op.batch.features.data<T>(), rows, width, parts,
             labels);
    });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kCudaKernel, Gather); }

}  // namespace lamina::cuda

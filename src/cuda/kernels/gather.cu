#include <bit>

#include "cuda/kernels/common.cuh"

namespace lamina::cuda {
namespace {

struct LabelRows {
  const uint32_t* from;
  uint32_t* to;
  int64_t words;  // In a row.
};

// Each row has blockDim.x threads in each of `parts` blocks, and they move kSize elements at a
// time.
template <class From, class T, int kSize>
__global__ void GatherKernel(RowOrder order, const StepInfo* step, const From* data, Wide<T> mean,
                             Wide<T> scale, T* batch, int64_t rows, int64_t width, int parts,
                             LabelRows labels) {
  const int64_t row = int64_t{blockIdx.x / parts} * blockDim.y + threadIdx.y;
  if (row >= rows) return;
  const int64_t source = order.RowOf(*step, row);
  const int64_t first = blockIdx.x % parts * blockDim.x + threadIdx.x;
  const int64_t threads = int64_t{parts} * blockDim.x;
  for (int64_t i = first; i < labels.words; i += threads) {
    labels.to[row * labels.words + i] = labels.from[source * labels.words + i];
  }
  for (int64_t i = first * kSize; i < width; i += threads * kSize) {
    const auto in = Pack<From, kSize>::Load(data + source * width + i);
    Pack<T, kSize> out;
#pragma unroll
    for (int e = 0; e < kSize; ++e) out.at[e] = Narrow<T>((in.at[e] - mean) * scale);
    out.Store(batch + row * width + i);
  }
}

}  // namespace

void Gather(const GatherTask& task, const StepInfo* step) {
  const int64_t rows = task.batch->shape()[0];
  const int64_t width = task.batch->shape().row_size();
  LabelRows labels{};
  if (task.labels != nullptr) {
    labels = {static_cast<const uint32_t*>(task.labels->raw()),
              static_cast<uint32_t*>(task.batch_labels->raw()),
              task.batch_labels->bytes() / rows / 4};
  }
  DispatchFloating(task.batch->dtype(), [&]<class T>() {
    Dispatch<uint8_t, Wide<T>>(task.features->dtype(), [&]<class From>() {
      constexpr int kSize = Pack<Wide<T>>::kSize;
      const bool packed = width % kSize == 0 && Misalignment(task.features->raw()) == 0;
      const int64_t moves = packed ? width / kSize : width;
      const auto across =
          static_cast<unsigned>(std::min<int64_t>(std::bit_ceil<uint64_t>(moves), kBlock));
      const auto parts = static_cast<int>(CeilDiv(moves, 8 * kBlock));
      Launch(packed ? GatherKernel<From, T, kSize> : GatherKernel<From, T, 1>, task.batch->device(),
             {CeilDiv(rows, kBlock / across) * parts, {across, kBlock / across}}, task.order, step,
             task.features->data<From>(), static_cast<Wide<T>>(task.mean),
             static_cast<Wide<T>>(task.scale), task.batch->data<T>(), rows, width, parts, labels);
    });
  });
}

}  // namespace lamina::cuda

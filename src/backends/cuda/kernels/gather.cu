#include <bit>

#include "backends/cuda/kernels/common.cuh"

namespace lamina::cuda {
namespace {

struct LabelRows {
  const uint32_t* from;
  uint32_t* to;
  int64_t words;  // In a row.
};

constexpr int kMovesEach = 8;

// Each row has blockDim.x threads in each of `parts` blocks, and they move kSize elements at a
// time. No kernel of a step writes the data, so it is read while the last step ends.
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
      const auto across = static_cast<unsigned>(
          std::min<int64_t>(std::bit_ceil<uint64_t>(std::max(moves, labels.words)), kWarp));
      const auto parts =
          static_cast<int>(CeilDiv(std::max(moves, labels.words), kMovesEach * kWarp));
      const unsigned down = 2 * kWarp / across;  // Small blocks spread over the card.
      Launch(packed ? GatherKernel<From, T, kSize> : GatherKernel<From, T, 1>, task.batch->device(),
             {CeilDiv(rows, down) * parts, {across, down}}, task.order, step,
             task.features->data<From>(), static_cast<Wide<T>>(task.mean),
             static_cast<Wide<T>>(task.scale), task.batch->data<T>(), rows, width, parts, labels);
    });
  });
}

}  // namespace lamina::cuda

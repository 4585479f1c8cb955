// The gradient of an embedding. A block takes a part of one row of the table, and searches all the
// ids for that row's. This is more work than a scatter, but needs no atomics, whose order would
// change the result's bits. If the table has more rows than there are ids, it is zeroed first, and
// each id's row is summed by the block at the id's first occurrence.
#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/kernels/kernels.h"
#include "ops/embedding.h"
#include "runtime/dispatch.h"

namespace lamina::cuda {
namespace {

constexpr int kPerLane = 4;

template <class T>
__global__ void __launch_bounds__(1024)
    SumByIdKernel(const int32_t* ids, int64_t count, bool by_place, const T* dy, int64_t width,
                  int64_t rows, Wide<T>* sums) {
  const int64_t tiles = CeilDiv(width, kPerLane * kWarp);
  const int64_t place = blockIdx.x / tiles;
  if (by_place && !(ids[place] >= 0 && ids[place] < rows)) return;
  const int64_t id = by_place ? ids[place] : place;
  for (int64_t first = 0; by_place && first < place; first += blockDim.y * kWarp) {
    const int64_t earlier = first + threadIdx.y * kWarp + threadIdx.x;
    if (__syncthreads_or(earlier < place && ids[earlier] == ids[place])) return;
  }
  const int64_t left = blockIdx.x % tiles * kPerLane * kWarp + threadIdx.x;
  Wide<T> own[kPerLane] = {};
  for (int64_t first = threadIdx.y * kWarp; first < count; first += blockDim.y * kWarp) {
    const bool matches = first + threadIdx.x < count && ids[first + threadIdx.x] == id;
    for (unsigned found = __ballot_sync(kAllLanes, matches); found != 0; found &= found - 1) {
      const T* row = dy + (first + __ffs(found) - 1) * width;
#pragma unroll
      for (int e = 0; e < kPerLane; ++e) {
        if (left + e * kWarp < width) own[e] += Widen(row[left + e * kWarp]);
      }
    }
  }
#pragma unroll
  for (int e = 0; e < kPerLane; ++e) {
    const Wide<T> sum = ColumnAll(own[e], Plus());
    if (threadIdx.y == 0 && left + e * kWarp < width) sums[id * width + left + e * kWarp] = sum;
  }
}

void SumById(const SumByIdOp& op) {
  const int64_t width = op.sums.shape()[1];
  const int64_t rows = op.sums.shape()[0];
  const bool by_place = rows > op.ids.size();
  if (by_place) op.sums.Zero();
  const int64_t blocks = (by_place ? op.ids.size() : rows) * CeilDiv(width, kPerLane * kWarp);
  const unsigned warps = blocks < 1024 ? 32 : 4;
  DispatchFloating(op.dy.dtype(), [&]<class T>() {
    Launch(SumByIdKernel<T>, op.dy.device(), {blocks, {kWarp, warps}}, op.ids.data<int32_t>(),
           op.ids.size(), by_place, op.dy.data<T>(), width, rows, op.sums.data<Wide<T>>());
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kCudaKernel, SumById); }

}  // namespace lamina::cuda

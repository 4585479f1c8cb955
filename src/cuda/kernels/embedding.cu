// A block takes a part of one row of the table, and looks for its id among all. That is more work
// than scattering, and needs no atomics, whose order would change the bits.
#include "core/dispatch.h"
#include "cuda/kernels/common.cuh"
#include "cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

constexpr int kPerLane = 4;

template <class Id, class T>
__global__ void __launch_bounds__(1024)
    SumByIdKernel(const Id* ids, int64_t count, const T* dy, int64_t width, Wide<T>* sums) {
  const int64_t tiles = CeilDiv(width, kPerLane * kWarp);
  const int64_t id = blockIdx.x / tiles;
  const int64_t left = blockIdx.x % tiles * kPerLane * kWarp + threadIdx.x;
  Wide<T> own[kPerLane] = {};
  for (int64_t first = threadIdx.y * kWarp; first < count; first += blockDim.y * kWarp) {
    const bool matches =
        first + threadIdx.x < count && ids[first + threadIdx.x] == static_cast<Id>(id);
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

}  // namespace

void SumById(const Blob& ids, const Blob& dy, const Blob& sums) {
  const int64_t width = sums.shape()[1];
  const int64_t blocks = sums.shape()[0] * CeilDiv(width, kPerLane * kWarp);
  const unsigned warps = blocks < 1024 ? 32 : 4;
  DispatchFloating(dy.dtype(), [&]<class T>() {
    Dispatch<int32_t, Wide<T>>(ids.dtype(), [&]<class Id>() {
      Launch(SumByIdKernel<Id, T>, dy.device(), {blocks, {kWarp, warps}}, ids.data<Id>(),
             ids.size(), dy.data<T>(), width, sums.data<Wide<T>>());
    });
  });
}

}  // namespace lamina::cuda

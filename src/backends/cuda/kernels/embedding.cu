// Embeddings, and their gradients. A scatter would need atomics, whose order would change the
// result's bits. So for a small table, a block takes a part of one of its rows and searches the ids
// for that row's. For a large one, the ids are sorted, and a warp adds up each run of equal ones.
#include "backends/cuda/kernels/common.cuh"
#include "ops/embedding.h"
#include "ops/sequence.h"

namespace lamina::cuda {
namespace {

constexpr int kPerLane = 4;
constexpr int kTile = kPerLane * kWarp;  // Columns.

template <class T>
__global__ void __launch_bounds__(kBlock)
    LookUpKernel(DependentLaunch dependency, const int32_t* ids, unsigned packs, Divisor in_row,
                 int vocabulary, int64_t padding, const uint4* table, T* y) {
  dependency.Await();
  const unsigned i = blockIdx.x * kBlock + threadIdx.x;
  if (i >= packs) return;
  const int id = ids[i / in_row];
  if (id >= 0 && id < vocabulary && id != padding) {
    reinterpret_cast<uint4*>(y)[i] = table[int64_t{id} * in_row.value() + i % in_row];
    return;
  }
  Pack<T> filler;
  for (T& element : filler.at) element = Narrow<T>(id == padding ? 0 : NAN);
  filler.StoreWhole(y + int64_t{i} * Pack<T>::kSize);
}

template <class T>
__global__ void __launch_bounds__(kBlock)
    AddPositionsKernel(DependentLaunch dependency, const StepInfo* step, unsigned packs,
                       Divisor in_step, Divisor steps, int64_t last, const T* x, const T* table,
                       T* y) {
  constexpr int kSize = Pack<T>::kSize;
  dependency.Await();
  const unsigned i = blockIdx.x * kBlock + threadIdx.x;
  if (i >= packs) return;
  const int64_t position = min((step != nullptr ? step->step : 0) + i / in_step % steps, last);
  const auto own = Words<T>::Load(x + int64_t{i} * kSize);
  const auto added = Words<T>::Load(table + (position * in_step.value() + i % in_step) * kSize);
  Pack<T> sum;
#pragma unroll
  for (int e = 0; e < kSize; ++e) sum.at[e] = Narrow<T>(own[e] + added[e]);
  sum.StoreWhole(y + int64_t{i} * kSize);
}

template <class T>
__device__ void AddRow(const T* row, int64_t left, int64_t width, Wide<T> (&sums)[kPerLane]) {
#pragma unroll
  for (int e = 0; e < kPerLane; ++e) sums[e] += Widen(row[min(left + e * kWarp, width - 1)]);
}

template <class T>
__global__ void __launch_bounds__(1024)
    SearchIdsKernel(DependentLaunch dependency, const int32_t* ids, int64_t count, const T* dy,
                    int64_t width, Wide<T>* sums) {
  dependency.Await();
  const int64_t tiles = CeilDiv(width, kTile);
  const int64_t id = blockIdx.x / tiles;
  const int64_t left = blockIdx.x % tiles * kTile + threadIdx.x;
  Wide<T> own[kPerLane] = {};
  for (int64_t first = threadIdx.y * kWarp; first < count; first += blockDim.y * kWarp) {
    const bool matches = first + threadIdx.x < count && ids[first + threadIdx.x] == id;
    for (unsigned found = __ballot_sync(kAllLanes, matches); found != 0; found &= found - 1)
      AddRow(dy + (first + __ffs(found) - 1) * width, left, width, own);
  }
#pragma unroll
  for (int e = 0; e < kPerLane; ++e) {
    const Wide<T> sum = ColumnAll(own[e], Plus());
    if (threadIdx.y == 0 && left + e * kWarp < width) sums[id * width + left + e * kWarp] = sum;
  }
}

// One place in the sorted order.
struct SortedId {
  int32_t row;  // Of dy.
  int32_t run;  // The number of equal ids if it is the first of them, and otherwise 0.
};

// A warp finds the places of a few ids by counting those that come before each.
constexpr int kSortedTogether = 4;

__global__ void __launch_bounds__(kBlock)
    SortIdsKernel(DependentLaunch dependency, const int32_t* ids, int count, SortedId* sorted) {
  dependency.Await();
  const auto first = static_cast<int>(GridThread() / kWarp * kSortedTogether);
  int own[kSortedTogether];
  int less[kSortedTogether] = {}, equal[kSortedTogether] = {}, earlier[kSortedTogether] = {};
  for (int k = 0; k < kSortedTogether; ++k) own[k] = ids[min(first + k, count - 1)];
#pragma unroll 4
  for (int i = threadIdx.x % kWarp; i < count; i += kWarp) {
    const int id = ids[i];
#pragma unroll
    for (int k = 0; k < kSortedTogether; ++k) {
      less[k] += id < own[k];
      equal[k] += id == own[k];
      earlier[k] += id == own[k] && i < first + k;
    }
  }
#pragma unroll
  for (int k = 0; k < kSortedTogether; ++k) {
    const int before = WarpAll(earlier[k], Plus());
    const int place = WarpAll(less[k], Plus()) + before;
    const int run = WarpAll(equal[k], Plus());
    if (threadIdx.x % kWarp == 0 && first + k < count)
      sorted[place] = {first + k, before == 0 ? run : 0};
  }
}

template <class T>
__global__ void __launch_bounds__(kBlock)
    SumRunsKernel(DependentLaunch dependency, const int32_t* ids, int count, const SortedId* sorted,
                  const T* dy, int64_t width, int64_t rows, Wide<T>* sums) {
  dependency.Await();
  const int64_t tiles = CeilDiv(width, kTile);
  const int64_t place = GridThread() / kWarp / tiles;
  if (place >= count) return;
  const auto [row, run] = sorted[place];
  const int64_t id = ids[row];
  if (run == 0 || id < 0 || id >= rows) return;
  const int64_t left = GridThread() / kWarp % tiles * kTile + threadIdx.x % kWarp;
  Wide<T> own[kPerLane] = {};
#pragma unroll 8
  for (int i = 0; i < run; ++i) AddRow(dy + sorted[place + i].row * width, left, width, own);
#pragma unroll
  for (int e = 0; e < kPerLane; ++e) {
    if (left + e * kWarp < width) sums[id * width + left + e * kWarp] = own[e];
  }
}

void SumById(const SumByIdOp& op) {
  Device& device = op.dy.device();
  const int64_t width = op.sums.shape()[1];
  const int64_t rows = op.sums.shape()[0];
  const int64_t count = op.ids.size();
  const int64_t tiles = CeilDiv(width, kTile);
  const auto* ids = op.ids.data<int32_t>();
  // Each block of the search reads all the ids, and so does each warp of the sort.
  const bool sorts = rows * tiles > std::max<int64_t>(count / kSortedTogether, 256) &&
                     count * int64_t{sizeof(SortedId)} <= CudaDevice::kWorkspaceBytes;
  DispatchFloating(op.dy.dtype(), [&]<class T>() {
    if (!sorts) {
      return Launch(SearchIdsKernel<T>, device,
                    {rows * tiles, {kWarp, rows * tiles < 1024 ? 32U : 4U}}, ids, count,
                    op.dy.data<T>(), width, op.sums.data<Wide<T>>());
    }
    auto* sorted = static_cast<SortedId*>(CudaDevice::Of(device).workspace());
    op.sums.Zero();
    Launch(SortIdsKernel, device, {CeilDiv(count, kBlock / kWarp * kSortedTogether)}, ids, count,
           sorted);
    Launch(SumRunsKernel<T>, device, {CeilDiv(count * tiles, kBlock / kWarp)}, ids, count, sorted,
           op.dy.data<T>(), width, rows, op.sums.data<Wide<T>>());
  });
}

// Whether y's last axis is whole packs, and a Divisor can count them all.
bool IsInPacks(const Blob& table, const Blob& y) {
  return !table.empty() && y.shape()[-1] * SizeOf(y.dtype()) % 16 == 0 &&
         y.bytes() / 16 < INT32_MAX;
}

void LookUp(const LookUpOp& op) {
  const int64_t packs = op.y.bytes() / 16;
  DispatchFloating(op.y.dtype(), [&]<class T>() {
    Launch(LookUpKernel<T>, op.y.device(), {CeilDiv(packs, kBlock)}, op.ids.data<int32_t>(), packs,
           Divisor(packs / op.ids.size()), op.vocabulary, op.padding ? *op.padding : INT64_MIN,
           static_cast<const uint4*>(op.table.raw()), op.y.data<T>());
  });
}

void AddPositions(const AddPositionsOp& op) {
  const int64_t packs = op.y.bytes() / 16;
  DispatchFloating(op.y.dtype(), [&]<class T>() {
    Launch(AddPositionsKernel<T>, op.y.device(), {CeilDiv(packs, kBlock)}, op.step, packs,
           Divisor(op.y.shape()[2] / Pack<T>::kSize), Divisor(op.y.shape()[1]),
           op.table.shape()[0] - 1, op.x.data<T>(), op.table.data<T>(), op.y.data<T>());
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, SumById);
  AddKernel<LookUpOp>(kCudaKernel, LookUp,
                      [](const auto& op) { return IsInPacks(op.table, op.y); });
  AddKernel<AddPositionsOp>(kCudaKernel, AddPositions,
                            [](const auto& op) { return IsInPacks(op.table, op.y); });
}

}  // namespace lamina::cuda

// Diagonals are read in place. The number of threads that sum one diagonal depends on how many
// diagonals there are.
#include <cub/block/block_reduce.cuh>
#include <cub/warp/warp_reduce.cuh>

#include "backends/cuda/kernels/common.cuh"
#include "ops/trace.h"

namespace lamina::cuda {
namespace {

// Integer sums wrap around, which C++ defines only for unsigned types.
template <class T>
using Total = std::conditional_t<std::is_integral_v<T>, unsigned long long, Wide<T>>;

// Thread 0 gets the result.
template <class W>
__device__ inline W BlockSum(W value) {
  using Reduce = cub::BlockReduce<W, kBlock>;
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Sum(value);
}

// A team of kTeam threads sums one of the `parts` of a diagonal.
template <class In, class Out, int kTeam>
__global__ void __launch_bounds__(kBlock)
    TraceKernel(TraceTask task, const In* __restrict__ x, Out* y, int parts) {
  const int64_t team = GridThread() / kTeam;
  if (team >= task.outputs() * parts) return;
  const int64_t output = parts == 1 ? team : team / parts;
  const int64_t stride = task.stride();
  const In* diagonal = x + task.Start(output);
  Total<In> sum = 0;
#pragma unroll 4
  for (int64_t i = (team - output * parts) * kTeam + threadIdx.x % kTeam; i < task.length;
       i += kTeam * parts) {
    sum += Widen(diagonal[i * stride]);
  }
  if constexpr (kTeam == kBlock) {
    sum = BlockSum(sum);
  } else if constexpr (kTeam > 1) {
    using Reduce = cub::WarpReduce<Total<In>, kTeam>;
    __shared__ typename Reduce::TempStorage storage[kBlock / kTeam];
    sum = Reduce(storage[threadIdx.x / kTeam]).Sum(sum);
  }
  if (threadIdx.x % kTeam == 0) y[team] = Narrow<Out>(sum);
}

template <class T>
__global__ void __launch_bounds__(kBlock) SumPartsKernel(const Total<T>* sums, int parts, T* y) {
  Total<T> sum = 0;
  for (int part = threadIdx.x; part < parts; part += kBlock) sum += sums[blockIdx.x * parts + part];
  sum = BlockSum(sum);
  if (threadIdx.x == 0) y[blockIdx.x] = Narrow<T>(sum);
}

template <int kTeam, class In, class Out>
void Sum(Device& device, const TraceTask& task, const In* x, Out* y, int parts = 1) {
  Launch(TraceKernel<In, Out, kTeam>, device, {CeilDiv(task.outputs() * parts * kTeam, kBlock)},
         task, x, y, parts);
}

template <class T>
void SumDiagonals(Device& device, const TraceTask& task, const T* x, T* y) {
  constexpr int64_t kFillsTheCard = 1 << 17;  // Threads.
  const int64_t outputs = task.outputs();
  // Neighbouring diagonals that share sectors are best read by neighbouring threads.
  if (task.length <= 4 || (task.inner > 1 && outputs >= kFillsTheCard))
    return Sum<1>(device, task, x, y);
  if (task.length <= 32) return Sum<4>(device, task, x, y);
  if (task.length <= 128 || outputs * kWarp >= kFillsTheCard) return Sum<kWarp>(device, task, x, y);
  const auto parts =
      static_cast<int>(std::min(task.length / (2 * kBlock), kFillsTheCard / kBlock / outputs));
  if (parts <= 2) return Sum<kBlock>(device, task, x, y);

  auto* sums = static_cast<Total<T>*>(CudaDevice::Of(device).workspace());
  Sum<kBlock>(device, task, x, sums, parts);
  Launch(SumPartsKernel<T>, device, {outputs}, sums, parts, y);
}

// In a graph, this is a little faster than a memset.
__global__ void ZeroKernel(uint4* packs, int64_t count) {
  const int64_t first = int64_t{blockIdx.x} * 2 * kBlock + threadIdx.x;
  if (first < count) packs[first] = {};
  if (first + kBlock < count) packs[first + kBlock] = {};
}

void Zero(const Blob& blob) {
  const int64_t packs = Misalignment(blob.raw()) == 0 ? blob.bytes() / 16 : 0;
  Launch(ZeroKernel, blob.device(), {CeilDiv(packs, 2 * kBlock)}, static_cast<uint4*>(blob.raw()),
         packs);
  blob.device().Zero(static_cast<uint4*>(blob.raw()) + packs, blob.bytes() - packs * 16);
}

template <class T>
__global__ void ScatterKernel(TraceTask task, const T* dy, T* dx) {
  const int64_t index = GridThread();
  if (index >= task.outputs() * task.length) return;
  const int64_t output = index % task.outputs();
  dx[task.Start(output) + index / task.outputs() * task.stride()] = dy[output];
}

// Writes zeros and diagonals together, a pack for each thread. dx has fewer than 2^32 elements.
template <class T>
__global__ void FillKernel(TraceTask task, const T* __restrict__ dy, T* dx, uint32_t count) {
  constexpr int kSize = Pack<T>::kSize;
  if (GridThread() * kSize >= count) return;
  const uint32_t first = GridThread() * kSize;
  uint32_t rest = first;
  const auto take = [&](uint32_t extent) {
    const uint32_t whole = rest;
    if (extent > 1) rest /= extent;
    return whole - rest * extent;
  };
  const uint32_t inners = task.inner, columns = task.columns, middles = task.middle,
                 rows = task.rows;
  uint32_t inner = take(inners), column = take(columns), middle = take(middles), row = take(rows);
  const uint32_t offset = task.first_column - task.first_row;
  Pack<T> pack{};
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    if (column - row == offset && first + i < count)
      pack.at[i] = dy[(rest * middles + middle) * inners + inner];
    if (++inner < inners) continue;
    inner = 0;
    if (++column < columns) continue;
    column = 0;
    if (++middle < middles) continue;
    middle = 0;
    if (++row < rows) continue;
    row = 0;
    ++rest;
  }
  if (count - first >= kSize) return pack.Store(dx + first);
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    if (first + i < count) dx[first + i] = pack.at[i];
  }
}

void Trace(const TraceOp& op) {
  DispatchTraceable(op.x.dtype(), [&]<class T>() {
    SumDiagonals(op.x.device(), op.task, op.x.data<T>(), op.y.data<T>());
  });
}

void TraceGradient(const TraceGradientOp& op) {
  constexpr int64_t kSparseBytes =
      1024;  // The distance between elements above which a second pass costs little.
  const int64_t elements = op.task.outputs() * op.task.length;
  const bool dense = op.dx.bytes() <= elements * kSparseBytes && op.dx.size() <= INT32_MAX &&
                     Misalignment(op.dx.raw()) == 0;
  DispatchTraceable(op.dy.dtype(), [&]<class T>() {
    if (dense) {
      return Launch(FillKernel<T>, op.dx.device(), {CeilDiv(op.dx.size(), kBlock * Pack<T>::kSize)},
                    op.task, op.dy.data<T>(), op.dx.data<T>(), static_cast<uint32_t>(op.dx.size()));
    }
    Zero(op.dx);
    Launch(ScatterKernel<T>, op.dx.device(), {CeilDiv(elements, kBlock)}, op.task, op.dy.data<T>(),
           op.dx.data<T>());
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, Trace);
  AddKernel(kCudaKernel, TraceGradient);
}

}  // namespace lamina::cuda

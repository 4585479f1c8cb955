// Transposes, and sums of rows.
#include "backends/cuda/cuda_device.h"
#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/kernels.h"
#include "ops/activation.h"
#include "ops/copy.h"
#include "ops/reduce.h"
#include "runtime/dispatch.h"

namespace lamina::cuda {
namespace {

template <class From, class To>
__global__ void __launch_bounds__(kBlock)
    TiledTransposeKernel(DependentLaunch dependency, const From* from, int64_t rows,
                         int64_t columns, Divisor down, Divisor across, To* to) {
  constexpr int kStep = kBlock / kWarp;
  constexpr int kEach = kWarp / kStep;
  dependency.Await();
  __shared__ Wide<From> tile[kWarp][kWarp + 1];
  const int64_t matrix = blockIdx.x / across / down * rows * columns;
  const int64_t top = int64_t{blockIdx.x / across % down} * kWarp;
  const int64_t left = int64_t{blockIdx.x % across} * kWarp;
  const int height = min(rows - top, int64_t{kWarp}), width = min(columns - left, int64_t{kWarp});
  const int lane = threadIdx.x;
  from += matrix + top * columns + left + lane;
  to += matrix + left * rows + top + lane;
  ForLoaded<kEach>(
      threadIdx.y, lane < width ? height : 0, kStep, [&](int r) { return from[r * columns]; },
      [&](int r, From value) { tile[r][lane] = Widen(value); });
  __syncthreads();
  ForLoaded<kEach>(
      threadIdx.y, lane < height ? width : 0, kStep, [&](int c) { return tile[lane][c]; },
      [&](int c, Wide<From> value) { to[c * rows] = Narrow<To>(value); });
}

// For skinny matrices, where a warp's scattered reads soon come back to the same cache lines.
constexpr int kThinEach = 8;

template <class From, class To>
__global__ void __launch_bounds__(kBlock)
    ThinTransposeKernel(DependentLaunch dependency, const From* from, Divisor rows,
                        unsigned columns, Divisor size, unsigned count, To* to) {
  dependency.Await();
  const unsigned first = blockIdx.x * kBlock * kThinEach + threadIdx.x;
  const auto load = [&](unsigned i) {
    const unsigned within = i % size;
    return from[i - within + within % rows * columns + within / rows];
  };
  ForLoaded<kThinEach>(first, min(first + kThinEach * kBlock, count), kBlock, load,
                       [&](int i, From value) { to[i] = Narrow<To>(Widen(value)); });
}

template <class T, int kSize>
__global__ void __launch_bounds__(kBlock)
    PartSumsKernel(DependentLaunch dependency, Columns columns, int64_t lines, const T* x,
                   Wide<T>* parts) {
  dependency.Await();
  const int64_t c = columns.first_channel(kSize);
  const bool inside = c < columns.channels;
  Wide<T> sums[kSize] = {};
  if (inside) {
    ForLines<kSize>(columns, lines, {x}, [&](int64_t, const auto& packs) {
#pragma unroll
      for (int e = 0; e < kSize; ++e) sums[e] += Widen(packs[0].at[e]);
    });
  }
  StorePart(sums, inside, parts + columns.part() * columns.channels + c);
}

void Transpose(const TransposeOp& op) {
  const bool thin = std::min(op.rows, op.columns) < kWarp / 2 && op.from.size() < INT32_MAX / 2;
  DispatchFloating(op.from.dtype(), [&]<class From>() {
    Dispatch<From, Wide<From>>(op.to.dtype(), [&]<class To>() {
      if (thin) {
        return Launch(ThinTransposeKernel<From, To>, op.to.device(),
                      {CeilDiv(op.from.size(), kThinEach * kBlock)}, op.from.data<From>(),
                      Divisor(op.rows), op.columns, Divisor(op.rows * op.columns), op.from.size(),
                      op.to.data<To>());
      }
      const Divisor down(CeilDiv(op.rows, kWarp)), across(CeilDiv(op.columns, kWarp));
      const int64_t tiles = op.from.size() / (op.rows * op.columns) * down.value() * across.value();
      Launch(TiledTransposeKernel<From, To>, op.to.device(), {tiles, {kWarp, kBlock / kWarp}},
             op.from.data<From>(), op.rows, op.columns, down, across, op.to.data<To>());
    });
  });
}

void SumRows(const SumRowsOp& op) {
  const int64_t lines = op.x.size() / op.sums.size();
  if (!IsTall(lines, op.sums.size())) return RunOp(BiasGradientOp{{}, op.x, op.x, op.x, op.sums});
  DispatchFloating(op.x.dtype(), [&]<class T>() {
    DispatchPack<T>(op.sums.size(), [&]<int kSize>() {
      const Columns columns(op.x.device(), lines, op.sums.size(), kSize, kMostSumParts);
      auto* parts = static_cast<Wide<T>*>(CudaDevice::Of(op.x.device()).workspace());
      Launch(PartSumsKernel<T, kSize>, op.x.device(), columns.grid(), columns, lines,
             op.x.data<T>(), parts);
      AddUpParts(parts, columns.parts, op.sums);
    });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, Transpose);
  AddKernel(kCudaKernel, SumRows);
}

}  // namespace lamina::cuda

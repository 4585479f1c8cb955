// The GPU's Loop; see ops/plain/loop.h.
#pragma once

#include <algorithm>

#include "backends/cuda/kernels/common.cuh"
#include "ops/plain/loop.h"

namespace lamina::cuda {

// A row has `lanes` threads.
template <class Work>
__global__ void __launch_bounds__(kBlock)
    LoopKernel(DependentLaunch dependency, int64_t rows, int64_t width, int64_t lanes, Work work) {
  dependency.Await();
  const int64_t row = GridThread() / lanes;
  if (row >= rows) return;
  int64_t column = GridThread() - row * lanes;
#pragma unroll 1
  do {
    work(row, column);
  } while ((column += lanes) < width);
}

template <class Term>
__global__ void __launch_bounds__(1024)
    SumKernel(DependentLaunch dependency, int64_t count, Metric* metric, Term term) {
  dependency.Await();
  Metric total{};
  for (int64_t i = GridThread(); i < count; i += GridThreads()) {
    const Metric part = term(i);
    total.Add(part.sum, part.count);
  }
  total = {BlockAll(total.sum, Plus(), 0.0), BlockAll(total.count, Plus(), 0.0)};
  if (threadIdx.x == 0) metric[blockIdx.x].Add(total.sum, total.count);
}

struct Loop {
  static constexpr DeviceKind kDevice = DeviceKind::kGpu;

  template <class Work>
  static void Dispatch(DType dtype, const Work& work) {
    DispatchFloating(dtype, work);
  }

  // nvcc also compiles the kernels' lambdas for the host, where they are never called.
  template <class T>
  __host__ __device__ static Wide<T> Load([[maybe_unused]] const T* from) {
#ifdef __CUDA_ARCH__
    return cuda::Widen(*from);
#else
    return 0;
#endif
  }
  template <class T>
  __host__ __device__ static void Store([[maybe_unused]] T* to, [[maybe_unused]] Wide<T> value) {
#ifdef __CUDA_ARCH__
    *to = Narrow<T>(value);
#endif
  }

  template <class Work>
  static void Run(Device& device, int64_t rows, int64_t width, const Work& work) {
    // Once the card is full, a thread takes several columns, which share the arithmetic of their
    // row.
    constexpr int64_t kThreadsToFill = 1 << 17;
    const int64_t lanes = CeilDiv(width, std::clamp<int64_t>(rows * width / kThreadsToFill, 1, 8));
    Launch(LoopKernel<Work>, device, {CeilDiv(rows * lanes, kBlock)}, rows, width, lanes, work);
  }

  template <class Term>
  static void Sum(Device& device, int64_t count, Metric* metric, const Term& term) {
    constexpr int kThreads = 1024;
    Launch(SumKernel<Term>, device,
           {std::min<int64_t>(CeilDiv(count, kThreads), kMetricSlots), kThreads}, count, metric,
           term);
  }
};

}  // namespace lamina::cuda

// A block takes a row.
#include <algorithm>

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/kernels/kernels.h"
#include "ops/layer_norm.h"
#include "runtime/dispatch.h"

namespace lamina::cuda {
namespace {

template <class W, class Term>
__device__ W RowMean(int64_t width, const Term& term) {
  W sum = 0;
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) sum += term(i);
  return BlockAll(sum, Plus(), W{0}) / width;
}

template <class T, class W>
__global__ void LayerNormKernel(int64_t width, W epsilon, const T* x, const W* weight,
                                const W* bias, W* statistics, T* y) {
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  const W mean = RowMean<W>(width, [&](int64_t i) { return Widen(x[i]); });
  const W variance =
      RowMean<W>(width, [&](int64_t i) { return (Widen(x[i]) - mean) * (Widen(x[i]) - mean); });
  const W inverse = 1 / std::sqrt(variance + epsilon);
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
    y[i] = Narrow<T>((Widen(x[i]) - mean) * inverse * weight[i] + bias[i]);
  }
  if (threadIdx.x < 2)
    statistics[int64_t{2} * blockIdx.x + threadIdx.x] = threadIdx.x == 0 ? mean : inverse;
}

template <class T, class W>
__global__ void LayerNormGradientKernel(int64_t width, const T* x, const W* weight,
                                        const W* statistics, const T* dy, W* products, T* dx) {
  const int64_t first = blockIdx.x * width;
  const W mean = statistics[int64_t{2} * blockIdx.x];
  const W inverse = statistics[int64_t{2} * blockIdx.x + 1];
  const auto normal = [&](int64_t i) { return (Widen(x[first + i]) - mean) * inverse; };
  const auto normal_grad = [&](int64_t i) { return Widen(dy[first + i]) * weight[i]; };
  const W mean_grad = RowMean<W>(width, normal_grad);
  const W mean_product = RowMean<W>(width, [&](int64_t i) { return normal_grad(i) * normal(i); });
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
    products[first + i] = Widen(dy[first + i]) * normal(i);
    dx[first + i] = Narrow<T>(inverse * (normal_grad(i) - mean_grad - normal(i) * mean_product));
  }
}

Grid GridOf(const LayerNormTask& task) {
  const int64_t width = task.weight.size();
  return {task.x.size() / width,
          static_cast<unsigned>(std::min<int64_t>(RoundUp(CeilDiv(width, 4), kWarp), 1024))};
}

void LayerNorm(const LayerNormOp& op) {
  const LayerNormTask& task = op.task;
  DispatchFloating(task.x.dtype(), [&]<class T>() {
    using W = Wide<T>;
    Launch(LayerNormKernel<T, W>, task.x.device(), GridOf(task), task.weight.size(),
           static_cast<W>(task.epsilon), task.x.data<T>(), task.weight.data<W>(),
           task.bias.data<W>(), task.statistics.data<W>(), task.y.data<T>());
  });
}

void LayerNormGradient(const LayerNormGradientOp& op) {
  const LayerNormTask& task = op.task;
  DispatchFloating(task.x.dtype(), [&]<class T>() {
    using W = Wide<T>;
    Launch(LayerNormGradientKernel<T, W>, task.x.device(), GridOf(task), task.weight.size(),
           task.x.data<T>(), task.weight.data<W>(), task.statistics.data<W>(), task.dy.data<T>(),
           task.products.data<W>(), task.dx.data<T>());
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, LayerNorm);
  AddKernel(kCudaKernel, LayerNormGradient);
}

}  // namespace lamina::cuda

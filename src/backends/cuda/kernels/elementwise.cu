#include "backends/cuda/kernels/map.cuh"
#include "ops/dropout.h"
#include "ops/elementwise.h"
#include "ops/squared_error.h"
#include "runtime/step_random.h"

namespace lamina::cuda {
namespace {

struct Sum {
  template <class T>
  __device__ T operator()(int64_t, T a, T b) const {
    return a + b;
  }
};

template <class T>
struct Dropper {
  __device__ T operator()(int64_t i, T x) const {
    return x * (DrawsOf(random, *step, width).Uniform(i) < ratio ? 0 : scale);
  }
  __device__ T operator()(int64_t i, T x, T addend) const { return (*this)(i, x) + addend; }

  Random random;
  const StepInfo* step;
  int64_t width;
  float ratio;
  T scale;
};

template <class T>
struct Differ {
  __device__ T operator()(int64_t i, T x, T t) const {
    const int64_t count = step->rows * width;
    return i < count ? factor / static_cast<T>(count) * (x - t) : 0;
  }

  const StepInfo* step;
  int64_t width;
  T factor;
};

template <class T>
__global__ void SquaredErrorKernel(DependentLaunch dependency, const T* x, const T* t,
                                   int64_t width, double scale, const StepInfo* step, Metric* loss,
                                   Metric* squares) {
  dependency.Await();
  const int64_t count = step->rows * width;
  double sum = 0;
  for (int64_t i = GridThread(); i < count; i += GridThreads())
    sum += (x[i] - t[i]) * (x[i] - t[i]);
  sum = BlockAll(sum, Plus(), 0.0);
  if (threadIdx.x != 0) return;
  const double counted = blockIdx.x == 0 ? count : 0;
  loss[blockIdx.x].Add(scale * sum, counted);
  squares[blockIdx.x].Add(sum, counted);
}

template <class From, class To>
__global__ void ConvertKernel(const From* __restrict__ from, To* to, int64_t count) {
#pragma unroll 4
  for (int64_t i = GridThread(); i < count; i += GridThreads()) to[i] = Narrow<To>(Widen(from[i]));
}

void Convert(const ConvertOp& op) {
  DispatchFloating(op.from.dtype(), [&]<class From>() {
    DispatchFloating(op.to.dtype(), [&]<class To>() {
      Launch(ConvertKernel<From, To>, op.to.device(), {CeilDiv(op.to.size(), 4 * kBlock)},
             op.from.data<From>(), op.to.data<To>(), op.to.size());
    });
  });
}

void Add(const AddOp& op) {
  DispatchFloating(op.sum.dtype(), [&]<class T>() { Map<T>(Sum(), op.sum, op.a, op.b); });
}

void Drop(const DropoutOp& op) {
  DispatchFloating(op.y.dtype(), [&]<class T>() {
    const Dropper<Wide<T>> drop{op.random, op.step, op.x.shape().row_size(),
                                static_cast<float>(op.ratio),
                                static_cast<Wide<T>>(1 / (1 - op.ratio))};
    op.addend.empty() ? Map<T>(drop, op.y, op.x) : Map<T>(drop, op.y, op.x, op.addend);
  });
}

void ScaledDifference(const SquaredErrorGradientOp& op) {
  DispatchFullPrecision(op.dx.dtype(), [&]<class T>() {
    Map<T>(Differ<T>{op.step, op.x.shape().row_size(), static_cast<T>(op.factor)}, op.dx, op.x,
           op.targets);
  });
}

void SumSquaredError(const SquaredErrorOp& op) {
  constexpr int kThreads = 1024;
  const Grid grid{std::min<int64_t>(CeilDiv(op.x.size(), kThreads), kMetricSlots), kThreads};
  DispatchFullPrecision(op.x.dtype(), [&]<class T>() {
    Launch(SquaredErrorKernel<T>, op.x.device(), grid, op.x.data<T>(), op.targets.data<T>(),
           op.x.shape().row_size(), op.scale, op.step, op.loss, op.squares);
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, Convert);
  AddKernel(kCudaKernel, Add);
  AddKernel(kCudaKernel, Drop);
  AddKernel(kCudaKernel, ScaledDifference);
  AddKernel(kCudaKernel, SumSquaredError);
}

}  // namespace lamina::cuda

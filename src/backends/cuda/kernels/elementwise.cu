#include "backends/cuda/describe_gpu.h"
#include "backends/cuda/kernels/map.cuh"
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

__global__ void Nothing() {}

}  // namespace

const void* EmptyKernel() { return reinterpret_cast<const void*>(Nothing); }

void Convert(const Blob& from, const Blob& to) {
  DispatchFloating(from.dtype(), [&]<class From>() {
    DispatchFloating(to.dtype(), [&]<class To>() {
      Launch(ConvertKernel<From, To>, to.device(), {CeilDiv(to.size(), 4 * kBlock)},
             from.data<From>(), to.data<To>(), to.size());
    });
  });
}

void Add(const Blob& a, const Blob& b, const Blob& sum) {
  DispatchFloating(sum.dtype(), [&]<class T>() { Map<T>(Sum(), sum, a, b); });
}

void Drop(Random random, const StepInfo* step, double ratio, const Blob& x, const Blob& y) {
  DispatchFloating(y.dtype(), [&]<class T>() {
    Map<T>(Dropper<Wide<T>>{random, step, x.shape().row_size(), static_cast<float>(ratio),
                            static_cast<Wide<T>>(1 / (1 - ratio))},
           y, x);
  });
}

void ScaledDifference(const Blob& x, const Blob& t, double factor, const StepInfo* step,
                      const Blob& into) {
  DispatchFullPrecision(into.dtype(), [&]<class T>() {
    Map<T>(Differ<T>{step, x.shape().row_size(), static_cast<T>(factor)}, into, x, t);
  });
}

void SumSquaredError(const Blob& x, const Blob& t, double scale, const StepInfo* step, Metric* loss,
                     Metric* squares) {
  constexpr int kThreads = 1024;
  const Grid grid{std::min<int64_t>(CeilDiv(x.size(), kThreads), kMetricSlots), kThreads};
  DispatchFullPrecision(x.dtype(), [&]<class T>() {
    Launch(SquaredErrorKernel<T>, x.device(), grid, x.data<T>(), t.data<T>(), x.shape().row_size(),
           scale, step, loss, squares);
  });
}

}  // namespace lamina::cuda

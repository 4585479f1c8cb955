// The forward and the backward pass each take three kernels: one for partial sums, one for their
// totals, and one that writes the result.
#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/kernels.h"
#include "ops/batch_norm.h"
#include "ops/plain/loop.h"
#include "runtime/dispatch.h"

namespace lamina::cuda {
namespace {

template <class T>
struct Arguments {
  using W = Wide<T>;

  __device__ int64_t real_lines() const { return step->rows * pixels; }
  __device__ bool idle() const { return amends && real_lines() == lines; }

  Columns columns;
  int64_t lines, pixels;
  double momentum, epsilon;
  bool from_batch, relu, amends;
  const StepInfo* step;
  const T *x, *residual, *dy;
  T *y, *dx, *residual_grad;
  const W *weight, *bias;
  W *running_mean, *running_var, *mean, *inverse, *parts, *weight_grad, *bias_grad;
};

template <class T>
Arguments<T> ArgumentsOf(const BatchNormTask& task, int pack) {
  using W = Wide<T>;
  const auto narrow = DataOrNull<T>;
  const auto real = DataOrNull<W>;
  const int64_t lines = task.x.size() / task.channels();
  return {Columns(task.x.device(), lines, task.channels(), pack, BatchNormTask::kParts),
          lines,
          task.pixels,
          task.momentum,
          task.epsilon,
          task.from_batch,
          task.relu,
          task.amends,
          task.step,
          narrow(task.x),
          narrow(task.residual),
          narrow(task.dy),
          narrow(task.y),
          narrow(task.dx),
          narrow(task.residual_grad),
          real(task.weight),
          real(task.bias),
          real(task.running_mean),
          real(task.running_var),
          real(task.mean()),
          real(task.inverse()),
          real(task.parts),
          real(task.weight_grad),
          real(task.bias_grad)};
}

// The values that a thread keeps for one of its channels.
template <class W>
struct Channel {
  __device__ W Affine(W x) const { return fma(x - mean, scale, bias); }

  W mean, scale, bias;
};

template <class T, int kSize>
__device__ void LoadChannels(const Arguments<T>& a, int64_t c,
                             Channel<Wide<T>> (&channels)[kSize]) {
  for (int e = 0; e < kSize; ++e)
    channels[e] = {a.mean[c + e], a.inverse[c + e] * a.weight[c + e], a.bias[c + e]};
}

template <class T, int kSize>
__device__ void StoreParts(const Arguments<T>& a, const Wide<T> (&first)[kSize],
                           const Wide<T> (&second)[kSize]) {
  const int64_t c = a.columns.first_channel(kSize);
  Wide<T>* to = a.parts + 2 * a.columns.part() * a.columns.channels + c;
  StorePart(first, c < a.columns.channels, to);
  StorePart(second, c < a.columns.channels, to + a.columns.channels);
}

// The sums are of differences from the first line, so that a large mean costs no precision. The
// kernel reads from the end of x, which the previous layer has left in the cache, to the start,
// where the next kernel begins.
template <class T, int kSize>
__global__ void __launch_bounds__(kBlock, Columns::kBlocksTogether)
    MomentsKernel(DependentLaunch dependency, Arguments<T> a) {
  dependency.Await();
  if (a.idle()) return;
  const int64_t c = a.columns.first_channel(kSize);
  Wide<T> sums[kSize] = {};
  Wide<T> squares[kSize] = {};
  if (c < a.columns.channels) {
    const auto origin = Pack<T, kSize>::Load(a.x + c);
    ForLines<kSize, true>(a.columns, a.real_lines(), {a.x}, [&](int64_t, const auto& packs) {
#pragma unroll
      for (int e = 0; e < kSize; ++e) {
        const Wide<T> difference = Widen(packs[0].at[e]) - Widen(origin.at[e]);
        sums[e] += difference;
        squares[e] += difference * difference;
      }
    });
  }
  StoreParts(a, sums, squares);
}

template <class T>
__global__ void StatisticsKernel(DependentLaunch dependency, Arguments<T> a) {
  dependency.Await();
  const bool measured = a.from_batch && !a.idle();
  const auto count = static_cast<double>(a.real_lines());
  const auto sums = SumOfParts<2>(a.parts, measured ? a.columns.parts : 0, a.columns.channels);
  const int64_t c = GridThread();
  if (threadIdx.y != 0 || c >= a.columns.channels) return;
  const double shift = sums.at[0] / count;
  const double squares = sums.at[1] / count;
  double variance = a.running_var[c];
  if (a.idle()) {
    variance = fabs(1 / (double{a.inverse[c]} * a.inverse[c]) - a.epsilon);
  } else {
    if (measured) variance = fabs(squares - shift * shift);
    a.mean[c] = measured ? Widen(a.x[c]) + shift : a.running_mean[c];
    a.inverse[c] = rsqrt(variance + a.epsilon);
  }
  if (a.from_batch)
    Track(a.momentum, count, a.mean[c], variance, a.running_mean[c], a.running_var[c]);
}

template <class T, int kSize>
__global__ void __launch_bounds__(kBlock, Columns::kBlocksTogether)
    NormalizeKernel(DependentLaunch dependency, Arguments<T> a) {
  dependency.Await();
  const int64_t c = a.columns.first_channel(kSize);
  if (a.idle() || c >= a.columns.channels) return;
  Channel<Wide<T>> channels[kSize];
  LoadChannels(a, c, channels);
  ForLines<kSize>(a.columns, a.lines, {a.x, a.residual}, [&](int64_t i, const auto& packs) {
    Pack<T, kSize> y;
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      const Wide<T> z = channels[e].Affine(Widen(packs[0].at[e])) + Widen(packs[1].at[e]);
      y.at[e] = Narrow<T>(a.relu && z < 0 ? 0 : z);
    }
    y.StoreWhole(a.y + i);
  });
}

// With a residual, it also writes the residual's gradient, which the last kernel then reads in
// place of dy and y.
template <class T, int kSize, bool kResidual>
__global__ void __launch_bounds__(kBlock, Columns::kBlocksTogether)
    GradientSumsKernel(DependentLaunch dependency, Arguments<T> a) {
  dependency.Await();
  if (a.idle()) return;
  const int64_t c = a.columns.first_channel(kSize);
  Wide<T> gradients[kSize] = {};
  Wide<T> products[kSize] = {};
  if (c < a.columns.channels) {
    Channel<Wide<T>> channels[kSize];
    LoadChannels(a, c, channels);
    const T* y = kResidual && a.relu ? a.y : nullptr;
    const int64_t real_elements = a.real_lines() * a.columns.channels;
    ForLines<kSize, true>(a.columns, a.lines, {a.x, a.dy, y}, [&](int64_t i, const auto& packs) {
      const bool real = i < real_elements;
      Pack<T, kSize> dz;
#pragma unroll
      for (int e = 0; e < kSize; ++e) {
        const Wide<T> x = Widen(packs[0].at[e]);
        const Wide<T> z = kResidual ? Widen(packs[2].at[e]) : channels[e].Affine(x);
        dz.at[e] = real && (!a.relu || z > 0) ? packs[1].at[e] : T{};
        gradients[e] += Widen(dz.at[e]);
        products[e] += Widen(dz.at[e]) * (x - channels[e].mean);
      }
      if constexpr (kResidual) dz.StoreWhole(a.residual_grad + i);
    });
  }
  StoreParts(a, gradients, products);
}

template <class T>
__global__ void ParamGradientsKernel(DependentLaunch dependency, Arguments<T> a) {
  dependency.Await();
  if (a.idle()) return;
  const auto sums = SumOfParts<2>(a.parts, a.columns.parts, a.columns.channels);
  const int64_t c = GridThread();
  if (threadIdx.y != 0 || c >= a.columns.channels) return;
  a.bias_grad[c] = sums.at[0];
  a.weight_grad[c] = sums.at[1] * a.inverse[c];
}

template <class T, int kSize>
__global__ void __launch_bounds__(kBlock, Columns::kBlocksTogether)
    SourceGradientKernel(DependentLaunch dependency, Arguments<T> a) {
  dependency.Await();
  using W = Wide<T>;
  const int64_t c = a.columns.first_channel(kSize);
  if (a.idle() || c >= a.columns.channels) return;
  Channel<W> channels[kSize];
  LoadChannels(a, c, channels);
  const W inverse_count = a.from_batch ? W{1} / a.real_lines() : 0;
  W mean_dz[kSize];
  W x_factor[kSize];
  for (int e = 0; e < kSize; ++e) {
    mean_dz[e] = inverse_count * a.bias_grad[c + e];
    x_factor[e] = inverse_count * a.weight_grad[c + e] * a.inverse[c + e];
  }
  const bool masks = a.relu && a.residual_grad == nullptr;
  const T* gradients = a.residual_grad != nullptr ? a.residual_grad : a.dy;
  const int64_t real_elements = a.real_lines() * a.columns.channels;
  ForLines<kSize>(a.columns, a.lines, {a.x, gradients}, [&](int64_t i, const auto& packs) {
    Pack<T, kSize> dx;
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      const W x = Widen(packs[0].at[e]);
      const W dz = !masks || channels[e].Affine(x) > 0 ? Widen(packs[1].at[e]) : 0;
      const W x_grad = channels[e].scale * (dz - mean_dz[e] - (x - channels[e].mean) * x_factor[e]);
      dx.at[e] = Narrow<T>(i < real_elements ? x_grad : 0);
    }
    dx.StoreWhole(a.dx + i);
  });
}

void BatchNorm(const BatchNormOp& op) {
  const BatchNormTask& task = op.task;
  Device& device = task.x.device();
  DispatchFloating(task.x.dtype(), [&]<class T>() {
    DispatchPack<T>(task.channels(), [&]<int kSize>() {
      const Arguments<T> a = ArgumentsOf<T>(task, kSize);
      if (task.from_batch) Launch(MomentsKernel<T, kSize>, device, a.columns.grid(), a);
      Launch(StatisticsKernel<T>, device, PartsGrid(task.channels()), a);
      if (task.writes) Launch(NormalizeKernel<T, kSize>, device, a.columns.grid(), a);
    });
  });
}

void BatchNormGradient(const BatchNormGradientOp& op) {
  const BatchNormTask& task = op.task;
  Device& device = task.x.device();
  DispatchFloating(task.x.dtype(), [&]<class T>() {
    DispatchPack<T>(task.channels(), [&]<int kSize>() {
      const Arguments<T> a = ArgumentsOf<T>(task, kSize);
      if (task.sums) {
        Launch(task.has_residual ? GradientSumsKernel<T, kSize, true>
                                 : GradientSumsKernel<T, kSize, false>,
               device, a.columns.grid(), a);
        Launch(ParamGradientsKernel<T>, device, PartsGrid(task.channels()), a);
      }
      if (task.writes) Launch(SourceGradientKernel<T, kSize>, device, a.columns.grid(), a);
    });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, BatchNorm);
  AddKernel(kCudaKernel, BatchNormGradient);
}

}  // namespace lamina::cuda

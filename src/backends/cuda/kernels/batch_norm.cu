// The forward and the backward pass each take three kernels: one for partial sums, one for their
// totals, and one that writes the result.
#include "backends/cuda/kernels/batch_norm.cuh"

namespace lamina::cuda {
namespace {

template <class T, int kSize>
__device__ void StoreParts(const NormArguments<T>& a, const Wide<T> (&first)[kSize],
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
    MomentsKernel(DependentLaunch dependency, NormArguments<T> a) {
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
__global__ void StatisticsKernel(DependentLaunch dependency, NormArguments<T> a) {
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
    NormalizeKernel(DependentLaunch dependency, NormArguments<T> a) {
  dependency.Await();
  const int64_t c = a.columns.first_channel(kSize);
  if (a.idle() || c >= a.columns.channels) return;
  Channel<Wide<T>> channels[kSize];
  LoadChannels(a, c, channels);
  ForLines<kSize>(a.columns, a.lines, {a.x, a.residual}, [&](int64_t i, const auto& packs) {
    Wide<T> z[kSize];
#pragma unroll
    for (int e = 0; e < kSize; ++e)
      z[e] = channels[e].Affine(Widen(packs[0].at[e])) + Widen(packs[1].at[e]);
    a.f.Apply(z);
    StoreNarrowed(z, a.y + i);
  });
}

// With a residual, it also writes the residual's gradient, which the last kernel then reads in
// place of dy and y.
template <class T, int kSize, bool kResidual>
__global__ void __launch_bounds__(kBlock, Columns::kBlocksTogether)
    GradientSumsKernel(DependentLaunch dependency, NormArguments<T> a) {
  dependency.Await();
  if (a.idle()) return;
  const int64_t c = a.columns.first_channel(kSize);
  Wide<T> gradients[kSize] = {};
  Wide<T> products[kSize] = {};
  if (c < a.columns.channels) {
    Channel<Wide<T>> channels[kSize];
    LoadChannels(a, c, channels);
    const int64_t real_elements = a.real_lines() * a.columns.channels;
    const auto add = [&](int64_t i, const auto& packs) {
      Wide<T> x[kSize], z[kSize], dz[kSize];
#pragma unroll
      for (int e = 0; e < kSize; ++e) {
        x[e] = Widen(packs[0].at[e]);
        z[e] = kResidual ? Widen(packs[kResidual ? 2 : 0].at[e]) : channels[e].Affine(x[e]);
        dz[e] = Widen(packs[1].at[e]);
        if (kResidual && (i >= real_elements || (a.f.is_relu() && !(z[e] > 0)))) dz[e] = 0;
      }
      if constexpr (kResidual) StoreNarrowed(dz, a.residual_grad + i);
      if constexpr (!kResidual) a.f.Backward(z, dz);
#pragma unroll
      for (int e = 0; e < kSize; ++e) {
        gradients[e] += dz[e];
        products[e] += dz[e] * (x[e] - channels[e].mean);
      }
    };
    if constexpr (kResidual) {
      const T* y = a.f.is_relu() ? a.y : nullptr;
      ForLines<kSize, true>(a.columns, a.lines, {a.x, a.dy, y}, add);
    } else {
      ForLines<kSize, true>(a.columns, a.real_lines(), {a.x, a.dy}, add);
    }
  }
  StoreParts(a, gradients, products);
}

template <class T>
__global__ void ParamGradientsKernel(DependentLaunch dependency, NormArguments<T> a) {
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
    SourceGradientKernel(DependentLaunch dependency, NormArguments<T> a) {
  dependency.Await();
  const int64_t c = a.columns.first_channel(kSize);
  if (a.idle() || c >= a.columns.channels) return;
  const NormGradient<T, kSize> gradient(a, c);
  const T* gradients = a.residual_grad != nullptr ? a.residual_grad : a.dy;
  ForLines<kSize>(a.columns, a.lines, {a.x, gradients}, [&](int64_t i, const auto& packs) {
    Wide<T> dy[kSize];
#pragma unroll
    for (int e = 0; e < kSize; ++e) dy[e] = Widen(packs[1].at[e]);
    gradient.Write(a, i, packs[0], dy);
  });
}

void BatchNorm(const BatchNormOp& op) {
  const BatchNormTask& task = op.task;
  Device& device = task.x.device();
  DispatchFloating(task.x.dtype(), [&]<class T>() {
    DispatchPack<T>(task.channels(), [&]<int kSize>() {
      const NormArguments<T> a = NormArgumentsOf<T>(task, kSize);
      if (task.sums && task.from_batch)
        Launch(MomentsKernel<T, kSize>, device, a.columns.grid(), a);
      if (task.sums) Launch(StatisticsKernel<T>, device, PartsGrid(task.channels()), a);
      if (task.writes) Launch(NormalizeKernel<T, kSize>, device, a.columns.grid(), a);
    });
  });
}

void BatchNormGradient(const BatchNormGradientOp& op) {
  const BatchNormTask& task = op.task;
  Device& device = task.x.device();
  DispatchFloating(task.x.dtype(), [&]<class T>() {
    DispatchPack<T>(task.channels(), [&]<int kSize>() {
      const NormArguments<T> a = NormArgumentsOf<T>(task, kSize);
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

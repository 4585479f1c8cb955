// What the kernels of a batch norm share.
#pragma once

#include "backends/cuda/kernels/columns.cuh"
#include "backends/cuda/kernels/norm_activation.cuh"
#include "ops/plain/loop.h"

namespace lamina::cuda {

template <class T>
struct NormArguments {
  using W = Wide<T>;

  __device__ int64_t real_lines() const { return step->rows * pixels; }
  __device__ bool idle() const { return amends && real_lines() == lines; }

  Columns columns;
  int64_t lines, pixels;
  double momentum, epsilon;
  bool from_batch, amends;
  PackActivation<T> f;
  const StepInfo* step;
  const T *x, *residual, *dy;
  T *y, *dx, *residual_grad;
  const W *weight, *bias;
  W *running_mean, *running_var, *mean, *inverse, *parts, *weight_grad, *bias_grad;
};

template <class T>
NormArguments<T> NormArgumentsOf(const BatchNormTask& task, int pack) {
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
          task.amends,
          PackActivation<T>(task.f),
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
__device__ void LoadChannels(const NormArguments<T>& a, int64_t c,
                             Channel<Wide<T>> (&channels)[kSize]) {
  for (int e = 0; e < kSize; ++e)
    channels[e] = {a.mean[c + e], a.inverse[c + e] * a.weight[c + e], a.bias[c + e]};
}

// Writes dx for one thread's channels, once the params' gradients are known.
template <class T, int kSize>
class NormGradient {
 public:
  using W = Wide<T>;

  __device__ NormGradient(const NormArguments<T>& a, int64_t c)
      : real_elements_(a.real_lines() * a.columns.channels) {
    LoadChannels(a, c, channels_);
    const W inverse_count = a.from_batch ? W{1} / a.real_lines() : 0;
    for (int e = 0; e < kSize; ++e) {
      mean_dz_[e] = inverse_count * a.bias_grad[c + e];
      x_factor_[e] = inverse_count * a.weight_grad[c + e] * a.inverse[c + e];
    }
  }

  // `dy` is overwritten. With a residual, it has been through the activation's gradient already.
  __device__ void Write(const NormArguments<T>& a, int64_t i, const Pack<T, kSize>& x,
                        W (&dy)[kSize]) const {
    W z[kSize];
#pragma unroll
    for (int e = 0; e < kSize; ++e) z[e] = channels_[e].Affine(Widen(x.at[e]));
    if (a.residual_grad == nullptr) a.f.Backward(z, dy);
#pragma unroll
    for (int e = 0; e < kSize; ++e) {
      const W common = mean_dz_[e] + (Widen(x.at[e]) - channels_[e].mean) * x_factor_[e];
      dy[e] = i < real_elements_ ? channels_[e].scale * (dy[e] - common) : 0;
    }
    StoreNarrowed(dy, a.dx + i);
  }

 private:
  int64_t real_elements_;
  Channel<W> channels_[kSize];
  W mean_dz_[kSize], x_factor_[kSize];
};

}  // namespace lamina::cuda

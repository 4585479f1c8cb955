#pragma once

#include <utility>

#include "ops/batch_norm.h"
#include "ops/plain/activation.h"
#include "ops/plain/loop.h"
#include "runtime/step_record.h"

namespace lamina::plain {

// The value and the derivative.
template <class R>
LAMINA_HOST_DEVICE std::pair<R, R> ActivatedWithSlope(const NormActivation& f, R z) {
  using Kind = NormActivation::Kind;
  const auto as = [z](const Activation& other) {
    return std::pair(Activated(other, z), Derivative(other, z));
  };
  switch (f.kind) {
    case Kind::kNone:
      break;
    case Kind::kRelu:
      return as({Activation::Kind::kRelu});
    case Kind::kLeakyRelu:
      return as({Activation::Kind::kLeakyRelu, f.negative_slope});
    case Kind::kGelu:
      return as({Activation::Kind::kGelu});
    case Kind::kRelu6:
      return {z < 0 ? 0 : z > 6 ? 6 : z, z >= 0 && z <= 6 ? 1 : 0};
    case Kind::kSilu:
      return {z * Sigmoid(z), Sigmoid(z) * (1 + z * Sigmoid(-z))};
    case Kind::kHardSwish:
      if (z <= -3) return {0, 0};
      if (z < 3) return {z * (z + 3) / 6, (2 * z + 3) / 6};
  }
  return {z, 1};
}

// A line is all the channels of one pixel of one batch row.
template <class Loop, class T>
struct BatchNormChannels {
  using R = Accumulator<T>;

  explicit BatchNormChannels(const BatchNormTask& task)
      : channels(task.channels()),
        lines(task.x.size() / channels),
        pixels(task.pixels),
        step(task.step),
        x(task.x.data<T>()),
        residual(DataOrNull<T>(task.residual)),
        weight(task.weight.data<R>()),
        bias(task.bias.data<R>()),
        mean(task.mean().data<R>()),
        inverse(task.inverse().data<R>()) {}

  LAMINA_HOST_DEVICE int64_t real_lines() const { return step->rows * pixels; }
  LAMINA_HOST_DEVICE R Normal(int64_t line, int64_t c) const {
    return (Loop::Load(x + line * channels + c) - mean[c]) * inverse[c];
  }
  LAMINA_HOST_DEVICE R BeforeActivation(int64_t line, int64_t c) const {
    return Normal(line, c) * weight[c] + bias[c] +
           (residual != nullptr ? Loop::Load(residual + line * channels + c) : 0);
  }

  int64_t channels, lines, pixels;
  const StepInfo* step;
  const T *x, *residual;
  const R *weight, *bias;
  R *mean, *inverse;
};

template <class Loop, class T>
void Plain(const BatchNormOp& op) {
  using R = Accumulator<T>;
  const BatchNormTask& task = op.task;
  const BatchNormChannels<Loop, T> in(task);
  const bool from_batch = task.from_batch;
  const double momentum = task.momentum;
  const double epsilon = task.epsilon;
  R* running_mean = task.running_mean.data<R>();
  R* running_var = task.running_var.data<R>();
  Loop::Run(task.x.device(), task.sums ? in.channels : 0, 1,
            [=] LAMINA_HOST_DEVICE(int64_t c, int64_t) {
              double mean = running_mean[c];
              double variance = running_var[c];
              if (from_batch) {
                const auto count = static_cast<double>(in.real_lines());
                mean = variance = 0;
                for (int64_t line = 0; line < in.real_lines(); ++line)
                  mean += Loop::Load(in.x + line * in.channels + c) / count;
                for (int64_t line = 0; line < in.real_lines(); ++line)
                  variance += std::pow(Loop::Load(in.x + line * in.channels + c) - mean, 2) / count;
                Track(momentum, count, mean, variance, running_mean[c], running_var[c]);
              }
              in.mean[c] = static_cast<R>(mean);
              in.inverse[c] = static_cast<R>(1 / std::sqrt(variance + epsilon));
            });
  if (!task.writes) return;
  const NormActivation f = task.f;
  T* y = task.y.data<T>();
  Loop::Run(task.x.device(), in.lines, in.channels,
            [=] LAMINA_HOST_DEVICE(int64_t line, int64_t c) {
              const R z = in.BeforeActivation(line, c);
              Loop::Store(y + line * in.channels + c, ActivatedWithSlope(f, z).first);
            });
}

template <class Loop, class T>
void Plain(const BatchNormGradientOp& op) {
  using R = Accumulator<T>;
  const BatchNormTask& task = op.task;
  const BatchNormChannels<Loop, T> in(task);
  const NormActivation f = task.f;
  const bool sums = task.sums;
  const bool writes = task.writes;
  const bool from_batch = task.from_batch;
  const T* dy = task.dy.data<T>();
  const T* y = task.has_residual && f.is_relu() ? task.y.data<T>() : nullptr;
  T* dx = task.dx.data<T>();
  T* residual_grad = DataOrNull<T>(task.residual_grad);
  R* weight_grad = task.weight_grad.data<R>();
  R* bias_grad = task.bias_grad.data<R>();
  Loop::Run(task.x.device(), in.channels, 1, [=] LAMINA_HOST_DEVICE(int64_t c, int64_t) {
    const auto dz = [&](int64_t line) -> R {
      const R z =
          y != nullptr ? Loop::Load(y + line * in.channels + c) : in.BeforeActivation(line, c);
      const R slope = ActivatedWithSlope(f, z).second;
      return line < in.real_lines() && slope != 0 ? slope * Loop::Load(dy + line * in.channels + c)
                                                  : 0;
    };
    if (sums) {
      weight_grad[c] = bias_grad[c] = 0;
      for (int64_t line = 0; line < in.real_lines(); ++line) {
        weight_grad[c] += dz(line) * in.Normal(line, c);
        bias_grad[c] += dz(line);
      }
    }
    for (int64_t line = 0; writes && line < in.lines; ++line) {
      const R common = from_batch ? (bias_grad[c] + in.Normal(line, c) * weight_grad[c]) /
                                        static_cast<R>(in.real_lines())
                                  : 0;
      Loop::Store(dx + line * in.channels + c,
                  line < in.real_lines() ? (dz(line) - common) * in.weight[c] * in.inverse[c] : 0);
      if (residual_grad != nullptr) Loop::Store(residual_grad + line * in.channels + c, dz(line));
    }
  });
}

template <class Loop, class T>
void Plain(const ToMomentsOp& op) {
  const BatchNormTask& task = op.task;
  const T* own = op.own.data<T>();
  double* moments = op.moments.data<double>();
  const StepInfo* step = task.step;
  const int64_t channels = task.channels();
  const int64_t pixels = task.pixels;
  Loop::Run(task.x.device(), 1, channels, [=] LAMINA_HOST_DEVICE(int64_t, int64_t c) {
    const auto count = static_cast<double>(step->rows * pixels);
    const double mean = own[c];
    const double fraction = RecordOf(*step).fraction_of_micro_batch;
    moments[c] = fraction * mean;
    moments[channels + c] = fraction * (mean * mean + own[channels + c] * (count - 1) / count);
  });
}

template <class Loop, class T>
void Plain(const FromMomentsOp& op) {
  const BatchNormTask& task = op.task;
  const double* moments = op.moments.data<double>();
  T* all = op.all.data<T>();
  const StepInfo* step = task.step;
  const int64_t channels = task.channels();
  const int64_t pixels = task.pixels;
  const double momentum = task.momentum;
  T* running_mean = task.running_mean.data<T>();
  T* running_var = task.running_var.data<T>();
  Loop::Run(task.x.device(), 1, channels, [=] LAMINA_HOST_DEVICE(int64_t, int64_t c) {
    const double mean = moments[c];
    const double variance = std::abs(moments[channels + c] - mean * mean);
    all[c] = static_cast<T>(mean);
    all[channels + c] = static_cast<T>(variance);
    Track(momentum, static_cast<double>(RecordOf(*step).rows_in_micro_batch * pixels), mean,
          variance, running_mean[c], running_var[c]);
  });
}

}  // namespace lamina::plain

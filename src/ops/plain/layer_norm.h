#pragma once

#include "ops/layer_norm.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const LayerNormOp& op) {
  using R = Accumulator<T>;
  const LayerNormTask& task = op.task;
  const int64_t width = task.weight.size();
  const double epsilon = task.epsilon;
  const T* x = task.x.data<T>();
  const R* weight = task.weight.data<R>();
  const R* bias = task.bias.data<R>();
  R* statistics = task.statistics.data<R>();
  T* y = task.y.data<T>();
  Loop::Run(
      task.x.device(), task.x.size() / width, 1, [=] LAMINA_HOST_DEVICE(int64_t row, int64_t) {
        const T* own = x + row * width;
        R mean = 0;
        R variance = 0;
        for (int64_t i = 0; i < width; ++i) mean += Loop::Load(own + i) / static_cast<R>(width);
        for (int64_t i = 0; i < width; ++i)
          variance +=
              (Loop::Load(own + i) - mean) * (Loop::Load(own + i) - mean) / static_cast<R>(width);
        const auto inverse = static_cast<R>(1 / std::sqrt(variance + epsilon));
        for (int64_t i = 0; i < width; ++i)
          Loop::Store(y + row * width + i,
                      (Loop::Load(own + i) - mean) * inverse * weight[i] + bias[i]);
        statistics[2 * row] = mean;
        statistics[2 * row + 1] = inverse;
      });
}

template <class Loop, class T>
void Plain(const LayerNormGradientOp& op) {
  using R = Accumulator<T>;
  const LayerNormTask& task = op.task;
  const int64_t width = task.weight.size();
  const T* x = task.x.data<T>();
  const T* dy = task.dy.data<T>();
  const R* weight = task.weight.data<R>();
  const R* statistics = task.statistics.data<R>();
  const T* addend = DataOrNull<T>(task.addend);
  T* dx = task.dx.data<T>();
  Loop::Run(task.x.device(), task.x.size() / width, 1,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t) {
              const R inverse = statistics[2 * row + 1];
              const auto normal = [&](int64_t i) {
                return (Loop::Load(x + row * width + i) - statistics[2 * row]) * inverse;
              };
              const auto normal_grad = [&](int64_t i) {
                return Loop::Load(dy + row * width + i) * weight[i];
              };
              R mean_grad = 0;
              R mean_product = 0;
              for (int64_t i = 0; i < width; ++i) {
                mean_grad += normal_grad(i) / static_cast<R>(width);
                mean_product += normal_grad(i) * normal(i) / static_cast<R>(width);
              }
              for (int64_t i = 0; i < width; ++i)
                Loop::Store(dx + row * width + i,
                            inverse * (normal_grad(i) - mean_grad - normal(i) * mean_product) +
                                (addend != nullptr ? Loop::Load(addend + row * width + i) : 0));
            });
}

template <class Loop, class T>
void Plain(const LayerNormParamGradientOp& op) {
  using R = Accumulator<T>;
  const LayerNormTask& task = op.task;
  const int64_t width = task.weight.size();
  const int64_t rows = task.x.size() / width;
  const T* x = task.x.data<T>();
  const T* dy = task.dy.data<T>();
  const R* statistics = task.statistics.data<R>();
  R* weight_grad = task.weight_grad.data<R>();
  R* bias_grad = task.bias_grad.data<R>();
  Loop::Run(task.x.device(), width, 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    weight_grad[i] = bias_grad[i] = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const R gradient = Loop::Load(dy + row * width + i);
      weight_grad[i] += gradient * (Loop::Load(x + row * width + i) - statistics[2 * row]) *
                        statistics[2 * row + 1];
      bias_grad[i] += gradient;
    }
  });
}

}  // namespace lamina::plain

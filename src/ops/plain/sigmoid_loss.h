#pragma once

#include "ops/plain/loop.h"
#include "ops/sigmoid_loss.h"

namespace lamina::plain {

template <class Loop, class T, class Target>
void SumSigmoidLoss(const Blob& scores, const T* x, const Target* t, double scale,
                    const StepInfo* step, Metric* loss, Metric* accuracy) {
  const int64_t width = scores.shape().row_size();
  Loop::Sum(scores.device(), scores.size(), loss, [=] LAMINA_HOST_DEVICE(int64_t i) {
    if (i >= step->rows * width) return Metric{};
    const T linear = x[i] * ((x[i] > 0 ? 1 : 0) - static_cast<T>(t[i]));
    return Metric{scale * (linear + std::log1p(std::exp(-std::abs(x[i])))), 1};
  });
  Loop::Sum(scores.device(), scores.size(), accuracy, [=] LAMINA_HOST_DEVICE(int64_t i) {
    if (i >= step->rows * width) return Metric{};
    return Metric{(x[i] > 0) == (t[i] > 0.5) ? 1.0 : 0.0, 1};
  });
}

template <class Loop, class T, class Target>
void WriteSigmoidLossGradient(const Blob& scores, const Target* t, double scale,
                              const StepInfo* step, T* dx, T* dt) {
  const int64_t width = scores.shape().row_size();
  const T* x = scores.data<T>();
  Loop::Run(scores.device(), scores.shape()[0], width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t column) {
              const int64_t i = row * width + column;
              const T weight =
                  row < step->rows ? static_cast<T>(scale) / static_cast<T>(step->rows * width) : 0;
              dx[i] = weight * (Sigmoid(x[i]) - static_cast<T>(t[i]));
              if (dt != nullptr) dt[i] = -weight * x[i];
            });
}

template <class Loop, class T>
void Plain(const SigmoidLossOp& op) {
  Dispatch<int32_t, T>(op.targets.dtype(), [&]<class Target>() {
    SumSigmoidLoss<Loop>(op.x, op.x.data<T>(), op.targets.data<Target>(), op.scale, op.step,
                         op.loss, op.accuracy);
  });
}

template <class Loop, class T>
void Plain(const SigmoidLossGradientOp& op) {
  Dispatch<int32_t, T>(op.targets.dtype(), [&]<class Target>() {
    WriteSigmoidLossGradient<Loop>(op.x, op.targets.data<Target>(), op.scale, op.step,
                                   op.dx.data<T>(), DataOrNull<T>(op.targets_grad));
  });
}

}  // namespace lamina::plain

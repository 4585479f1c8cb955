#pragma once

#include "ops/overlap.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

template <class Loop, class T>
void Plain(const OverlapOp& op) {
  Device& device = op.scores.device();
  const int64_t classes = op.scores.size() / op.labels.size();
  const int64_t pixels = op.labels.shape().row_size();
  const int64_t ignored = op.ignored;
  const StepInfo* step = op.step;
  const T* scores = op.scores.data<T>();
  const auto* labels = op.labels.data<int32_t>();
  auto* predicted = op.predicted.data<int32_t>();
  Metric* metrics = op.metrics;
  Loop::Run(device, op.labels.size(), 1, [=] LAMINA_HOST_DEVICE(int64_t pixel, int64_t) {
    const T* own = scores + pixel * classes;
    int32_t best = classes == 1 && Loop::Load(own) > 0 ? 1 : 0;
    for (int32_t c = 1; c < classes; ++c)
      best = Loop::Load(own + c) > Loop::Load(own + best) ? c : best;
    predicted[pixel] = best;
  });
  Loop::Run(device, kMetricSlots, classes, [=] LAMINA_HOST_DEVICE(int64_t slot, int64_t c) {
    const int64_t count = step->rows * pixels;
    const int64_t label = classes == 1 ? 1 : c;
    int64_t both = 0;
    int64_t areas = 0;
    for (int64_t i = count * slot / kMetricSlots; i < count * (slot + 1) / kMetricSlots; ++i) {
      if (labels[i] == ignored) continue;
      both += labels[i] == label && predicted[i] == label ? 1 : 0;
      areas += (labels[i] == label ? 1 : 0) + (predicted[i] == label ? 1 : 0);
    }
    Metric* own = metrics + 2 * c * kMetricSlots + slot;
    own[0].Add(static_cast<double>(both), static_cast<double>(areas - both));
    own[kMetricSlots].Add(static_cast<double>(2 * both), static_cast<double>(areas));
  });
}

}  // namespace lamina::plain

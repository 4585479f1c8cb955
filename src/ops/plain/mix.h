#pragma once

#include "ops/augment.h"
#include "ops/plain/loop.h"

namespace lamina::plain {

// The logarithm of a draw from the gamma distribution, by Marsaglia and Tsang's method. For a small
// alpha, the draw itself would underflow.
LAMINA_HOST_DEVICE inline double LogGammaDraw(const Random& random, double alpha) {
  const double d = alpha + 2.0 / 3;  // That of alpha + 1, which the last term corrects.
  for (uint64_t i = 0;; ++i) {
    const Random attempt = random.Fork(i);
    const double z = attempt.Fork(0).Normal(0);
    const double root = 1 + z / std::sqrt(9 * d);
    const double v = root * root * root;
    if (v > 0 && std::log(1.0 - attempt.Uniform(0)) < z * z / 2 + d - d * v + d * std::log(v))
      return std::log(d * v) + std::log(1.0 - attempt.Uniform(1)) / alpha;
  }
}

LAMINA_HOST_DEVICE inline Mix DrawMix(const MixRule& rule, const Random& random) {
  if (random.Uniform(0) >= rule.chance) return {};
  const bool cuts = rule.mixup == 0 || (rule.cutmix > 0 && random.Uniform(1) < 0.5F);
  const double alpha = cuts ? rule.cutmix : rule.mixup;
  const double beta =
      Sigmoid(LogGammaDraw(random.Fork(0), alpha) - LogGammaDraw(random.Fork(1), alpha));
  if (!cuts) return {static_cast<float>(beta), 0, 0, 0, 0};
  // The rectangle has that fraction of the area, until the image's edges cut it.
  const auto edge = [&](int index, int64_t size, double direction) {
    const auto length = static_cast<double>(size);
    const double at = length * (random.Uniform(index) + direction * std::sqrt(beta) / 2);
    return static_cast<int32_t>(std::round(at < 0 ? 0 : at > length ? length : at));
  };
  return {0, edge(2, rule.height, -1), edge(2, rule.height, 1), edge(3, rule.width, -1),
          edge(3, rule.width, 1)};
}

// `has_planes` is false for labels that describe a whole image. Those are blended by area.
template <class Loop, class T>
void MixPairs(const MixRowsOp& op, const Blob& blob, bool has_planes) {
  const MixRule rule = op.rule;
  const StepInfo* step = op.step;
  const auto* mixes = static_cast<const Mix*>(op.mixes.raw());
  const int64_t width = blob.shape().row_size();
  T* values = blob.data<T>();
  Loop::Run(blob.device(), blob.shape()[0] / 2, width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
              if (row >= step->rows / 2) return;
              const Mix mix = mixes[row];
              T* first = values + row * width + i;
              T* second = values + (step->rows - 1 - row) * width + i;
              const int64_t y = i / rule.width % rule.height, x = i % rule.width;
              if (has_planes && y >= mix.top && y < mix.bottom && x >= mix.left && x < mix.right) {
                const T kept = *first;
                *first = *second;
                *second = kept;
              } else if constexpr (!std::is_integral_v<T>) {
                using R = Accumulator<T>;
                const R area =
                    static_cast<R>(mix.bottom - mix.top) * static_cast<R>(mix.right - mix.left);
                const R blend =
                    mix.blend + (has_planes ? 0 : area / static_cast<R>(rule.height * rule.width));
                const R a = Loop::Load(first), b = Loop::Load(second);
                Loop::Store(first, a + blend * (b - a));
                Loop::Store(second, b + blend * (a - b));
              }
            });
}

template <class Loop, class R>
void MakeTargets(const Blob& integers, const Blob& labels) {
  const int64_t width = labels.size() / integers.size();
  const int32_t* from = integers.data<int32_t>();
  R* to = labels.data<R>();
  Loop::Run(labels.device(), integers.size(), width,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t i) {
              to[row * width + i] = static_cast<R>(width == 1 ? from[row] : from[row] == i ? 1 : 0);
            });
}

template <class Loop, class T>
void Plain(const MixRowsOp& op) {
  const MixRule rule = op.rule;
  const StepInfo* step = op.step;
  auto* mixes = static_cast<Mix*>(op.mixes.raw());
  Loop::Run(op.key().device(), op.key().shape()[0], 1,
            [=] LAMINA_HOST_DEVICE(int64_t row, int64_t) {
              mixes[row] = DrawMix(rule, rule.random.Fork(step->epoch).Fork(step->position + row));
            });
  MixPairs<Loop, T>(op, op.features, true);
  if (op.labels.empty()) return;
  if (!op.integers.empty()) MakeTargets<Loop, Accumulator<T>>(op.integers, op.labels);
  Dispatch<int32_t, Accumulator<T>>(op.labels.dtype(), [&]<class Label>() {
    MixPairs<Loop, Label>(op, op.labels, rule.labels_are_planes);
  });
}

}  // namespace lamina::plain

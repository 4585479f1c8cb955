#pragma once

#include "ops/cross_entropy.h"
#include "ops/plain/loop.h"
#include "ops/plain/softmax.h"
#include "ops/top_k.h"

namespace lamina::plain {

// The lines of a batch, in fp64.
template <class Loop, class T>
struct ClassLines {
  LAMINA_HOST_DEVICE bool Counts(int64_t line) const {
    return line < step->rows * rule.lines_in_row && rule.Counts(labels[line]);
  }
  LAMINA_HOST_DEVICE double Score(int64_t line, int64_t c) const {
    return Loop::Load(scores + line * ld + c);
  }
  // What is subtracted from a line's scores to give its log-probabilities.
  LAMINA_HOST_DEVICE double LogSum(int64_t line) const {
    if (!softmax) return 0;
    double largest = -HUGE_VAL;
    double sum = 0;
    for (int64_t c = 0; c < rule.classes; ++c) largest = std::fmax(largest, Score(line, c));
    for (int64_t c = 0; c < rule.classes; ++c) sum += std::exp(Score(line, c) - largest);
    return largest + std::log(sum);
  }
  // q[c], as ops/cross_entropy.h defines it.
  LAMINA_HOST_DEVICE double Target(int64_t line, int64_t c) const {
    return (c == labels[line] ? rule.Own(labels[line]) : 0) + rule.Spread(c);
  }

  LAMINA_HOST_DEVICE Metric Loss(int64_t line) const {
    const double log_sum = LogSum(line);
    double loss = 0;
    for (int64_t c = 0; c < rule.classes; ++c) {
      if (Target(line, c) > 0) loss -= Target(line, c) * (Score(line, c) - log_sum);
    }
    return {rule.scale * loss, rule.Weight(labels[line])};
  }
  LAMINA_HOST_DEVICE Metric Accuracy(int64_t line) const {
    int64_t above = 0;
    for (int64_t c = 0; c < rule.classes; ++c)
      above += Outranks(Score(line, c), c, Score(line, labels[line]), labels[line]);
    return {above < rule.top_k ? 1.0 : 0.0, 1};
  }
  LAMINA_HOST_DEVICE void WriteGradient(int64_t line, T* dx) const {
    double weights = 0;
    for (int64_t other = 0; other < count; ++other)
      weights += Counts(other) ? rule.Weight(labels[other]) : 0;
    const double log_sum = LogSum(line);
    for (int64_t c = 0; c < rule.classes; ++c) {
      double gradient = 0;
      if (Counts(line) && weights > 0) {
        const double expected =
            softmax ? rule.Mass(labels[line]) * std::exp(Score(line, c) - log_sum) : 0;
        gradient = rule.scale / weights * (expected - Target(line, c));
      }
      Loop::Store(dx + c, static_cast<Accumulator<T>>(gradient));
    }
  }

  ClassLabels rule;
  const T* scores;
  const int32_t* labels;
  int64_t count;
  const StepInfo* step;
  bool softmax;
  int64_t ld;
};

template <class Loop, class T>
void Plain(const CrossEntropyOp& op) {
  Device& device = op.scores->device();
  const ClassLines<Loop, T> lines{op.rule,
                                  op.scores->data<T>(),
                                  op.labels->data<int32_t>(),
                                  op.labels->size(),
                                  op.step,
                                  op.softmax,
                                  op.ld()};
  if (op.loss != nullptr) {
    Loop::Sum(device, lines.count, op.loss, [=] LAMINA_HOST_DEVICE(int64_t i) {
      return lines.Counts(i) ? lines.Loss(i) : Metric{};
    });
  }
  if (op.accuracy != nullptr) {
    Loop::Sum(device, lines.count, op.accuracy, [=] LAMINA_HOST_DEVICE(int64_t i) {
      return lines.Counts(i) ? lines.Accuracy(i) : Metric{};
    });
  }
  if (op.probabilities != nullptr)
    Plain<Loop, T>(SoftmaxOp{{lines.count, op.rule.classes}, *op.scores, *op.probabilities});
  if (op.gradient == nullptr) return;
  T* dx = op.gradient->data<T>();
  Loop::Run(device, lines.count, 1, [=] LAMINA_HOST_DEVICE(int64_t i, int64_t) {
    lines.WriteGradient(i, dx + i * lines.ld);
  });
}

}  // namespace lamina::plain

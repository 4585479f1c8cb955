// Softmax, cross-entropy, top-k accuracy and the gradient, computed for one label's scores at a
// time.
#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels.h"
#include "base/parallel.h"
#include "ops/cross_entropy.h"
#include "ops/top_k.h"
#include "runtime/convert.h"
#include "runtime/dispatch.h"

namespace lamina::cpu {
namespace {

template <class T>
class Scorer {
 public:
  explicit Scorer(const CrossEntropyOp& task)
      : task_(task),
        rule_(task.rule),
        labels_(task.labels->data<int32_t>()),
        ld_(task.ld()),
        real_lines_(task.step->rows * rule_.lines_in_row) {
    double total = 0;
    for (int64_t line = 0; line < real_lines_; ++line)
      total += Counts(line) ? rule_.Weight(labels_[line]) : 0;
    factor_ = total > 0 ? rule_.scale / total : 0;
  }

  void Score(int64_t line, int64_t slot) const {
    const int64_t classes = rule_.classes;
    const T* x = task_.scores->data<T>() + line * ld_;
    T* dx = task_.gradient != nullptr ? task_.gradient->data<T>() + line * ld_ : nullptr;
    const int32_t label = labels_[line];
    // These come first, since the gradient may overwrite the scores.
    const double own_score = Counts(line) ? Convert<double>(x[label]) : 0;
    double spread_scores = 0;
    for (int64_t c = 0; rule_.smoothing > 0 && c < classes; ++c)
      spread_scores += rule_.Spread(c) * Convert<double>(x[c]);
    if (Counts(line) && task_.accuracy != nullptr)
      task_.accuracy[slot].Add(InTopK(x, label) ? 1 : 0, 1);

    std::pair normalizer(0.0, 1.0);
    if (task_.probabilities != nullptr) {
      normalizer =
          SoftmaxLine(DTypeOf<T>(), x, task_.probabilities->data<T>() + line * classes, classes, 1);
    } else if (task_.softmax && Counts(line)) {
      normalizer = SoftmaxLine(DTypeOf<T>(), x, dx, classes, factor_ * rule_.Mass(label));
    } else if (dx != nullptr) {
      std::fill_n(dx, classes, T{});
    }
    if (!Counts(line)) return;

    const double log_sum = std::log(normalizer.second);
    const double minus_log_p = log_sum - (own_score - normalizer.first);
    double loss = rule_.Own(label) * minus_log_p;
    if (rule_.smoothing > 0)
      loss += rule_.smoothing * rule_.mean_weight * (log_sum + normalizer.first) - spread_scores;
    for (int64_t c = 0; rule_.smoothing > 0 && dx != nullptr && c < classes; ++c)
      dx[c] = Convert<T>(Convert<double>(dx[c]) - factor_ * rule_.Spread(c));
    if (dx != nullptr) {
      const double label_target = rule_.Own(label) + rule_.Spread(label);
      const double mass = rule_.Mass(label);
      dx[label] = Convert<T>(
          factor_ * (task_.softmax ? mass * std::expm1(-minus_log_p) + (mass - label_target)
                                   : -label_target));
    }
    if (task_.loss != nullptr) task_.loss[slot].Add(rule_.scale * loss, rule_.Weight(label));
  }

 private:
  bool Counts(int64_t line) const { return line < real_lines_ && rule_.Counts(labels_[line]); }

  bool InTopK(const T* x, int32_t label) const {
    const auto own = Convert<double>(x[label]);
    int64_t above = 0;
    for (int64_t c = 0; c < rule_.classes; ++c)
      above += Outranks(Convert<double>(x[c]), c, own, label);
    return above < rule_.top_k;
  }

  const CrossEntropyOp& task_;
  const ClassLabels& rule_;
  const int32_t* labels_;
  int64_t ld_, real_lines_;
  double factor_;
};

void ScoreClasses(const CrossEntropyOp& task) {
  constexpr int64_t kCostOfALine = 16;
  const int64_t lines = task.labels->size();
  const int64_t slots = std::min<int64_t>(lines, kMetricSlots);
  DispatchFloating(task.scores->dtype(), [&]<class T>() {
    const Scorer<T> scorer(task);
    ParallelFor(
        slots, lines / slots * (task.rule.classes + kCostOfALine), [&](int64_t begin, int64_t end) {
          for (int64_t slot = begin; slot < end; ++slot) {
            for (int64_t line = lines * slot / slots; line < lines * (slot + 1) / slots; ++line)
              scorer.Score(line, slot);
          }
        });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kVectorKernel, ScoreClasses); }

}  // namespace lamina::cpu

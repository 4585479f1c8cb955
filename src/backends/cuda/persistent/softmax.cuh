// A softmax loss, as ops/cross_entropy.h defines it. The backward pass waits only for the gradient,
// so the scores are an instruction of their own.
#pragma once

#include "backends/cuda/persistent/output.cuh"
#include "ops/top_k.h"

namespace lamina::cuda::persistent {

// 0 for a label that does not count.
template <class F>
__device__ inline float WeightOf(const F& frame, const CrossEntropy& rule, float label) {
  if (label == rule.ignored) return 0;
  return rule.weights.exists() ? *frame.At(rule.weights.offset + static_cast<int>(label)) : 1;
}

// The classes' shares of the target that come from label smoothing.
template <class F>
__device__ inline Four Spread(const F& frame, const CrossEntropy& rule, int column) {
  return rule.spread *
         (rule.weights.exists() ? frame.Load(rule.weights.offset + column) : Splat(1));
}

// One row's softmax. A lane keeps its first scores, which with few classes are all that it has.
template <class F>
class SoftmaxRow {
 public:
  __device__ SoftmaxRow(const F& frame, const Instruction& instruction, int row)
      : frame_(frame),
        lanes_(instruction),
        scores_(instruction.cross_entropy.scores),
        row_(row),
        classes_(instruction.output.width),
        first_(Load(lanes_.first_column())) {
    ForScores([&](int, const Four& own) {
      largest_ = fmaxf(fmaxf(largest_, fmaxf(own.at[0], own.at[1])), fmaxf(own.at[2], own.at[3]));
    });
    largest_ = lanes_.Across(largest_, Larger());
    ForScores([&](int, const Four& own) { total_ += SumOf(Exp(own)); });
    total_ = lanes_.Across(total_);
  }

  // Calls `visit(column, scores)`. Past the last class, the scores are minus infinity.
  template <class Visit>
  __device__ void ForScores(const Visit& visit) const {
    visit(lanes_.first_column(), first_);
#pragma unroll 1
    for (int column = lanes_.first_column() + lanes_.stride(); column < classes_;
         column += lanes_.stride())
      visit(column, Load(column));
  }
  __device__ Four Exp(const Four& scores) const {
    return FourOf([&](int e) { return __expf(scores.at[e] - largest_); });
  }
  __device__ float largest() const { return largest_; }
  __device__ float total() const { return total_; }

 private:
  __device__ Four Load(int column) const {
    return First(classes_ - column, frame_.Load(scores_, row_, column < classes_ ? column : 0),
                 -INFINITY);
  }

  const F& frame_;
  RowLanes lanes_;
  Matrix scores_;
  int row_, classes_;
  Four first_;
  float largest_ = -INFINITY;
  float total_ = 0;
};

template <class F>
__device__ inline void RunSoftmaxGradient(const F& frame, const Instruction& instruction,
                                          const Task& task) {
  const CrossEntropy rule = instruction.cross_entropy;
  const int classes = instruction.output.width;
  auto batch_weight = static_cast<float>(frame.rows);
  if (rule.weights.exists() || rule.ignored == rule.ignored) {
    batch_weight = 0;
    for (int row = Lane(); row < frame.rows; row += kWarp)
      batch_weight += WeightOf(frame, rule, frame.Element(rule.labels, row, 0));
    batch_weight = WarpAll(batch_weight, Plus());
  }
  const GradientWriter writer(frame, instruction.output);
  RowLanes(instruction).ForRows(task, BatchSize(), [&](int row, bool exists) {
    const float label = frame.Element(rule.labels, row, 0);
    const SoftmaxRow softmax(frame, instruction, row);
    const float own_share = (1 - rule.smoothing) * WeightOf(frame, rule, label);
    const float share = (own_share + rule.smoothing * rule.mean_weight) / softmax.total();
    const float factor = label != rule.ignored && batch_weight > 0 ? rule.scale / batch_weight : 0;
    softmax.ForScores([&](int column, const Four& scores) {
      if (!exists || column >= classes) return;
      const int own = static_cast<int>(label) - column;
      Four excess =
          share * softmax.Exp(scores) - FourOf([&](int e) { return e == own ? own_share : 0; });
      if (rule.smoothing > 0) excess = excess - Spread(frame, rule, column);
      writer.Write(row, column, factor * excess);
    });
  });
}

template <class F>
__device__ inline void RunSoftmaxScores(const F& frame, const Instruction& instruction,
                                        const Task& task) {
  const CrossEntropy rule = instruction.cross_entropy;
  const int classes = instruction.output.width;
  const RowLanes lanes(instruction);
  Four sums{};  // Of the losses, their weights, the hits and the rows.
  lanes.ForRows(task, BatchSize(), [&](int row, bool exists) {
    const float given = frame.Element(rule.labels, row, 0);
    const bool counts = exists && row < frame.rows && given != rule.ignored;
    const int label = counts ? static_cast<int>(given) : 0;
    const float own_score = frame.Element(rule.scores, row, label);
    const SoftmaxRow softmax(frame, instruction, row);
    float above = 0;
    softmax.ForScores([&](int column, const Four& scores) {
      for (int e = 0; e < 4; ++e)
        above +=
            column + e < classes && Outranks(scores.at[e], column + e, own_score, label) ? 1 : 0;
      if (rule.smoothing == 0 || !counts || column >= classes) return;
      sums.at[0] += SumOf(First(classes - column,
                                Spread(frame, rule, column) * (Splat(softmax.largest()) - scores)));
    });
    above = lanes.Across(above);
    if (!counts || lanes.first_column() > 0) return;
    const float weight = WeightOf(frame, rule, given);
    const float own_share = (1 - rule.smoothing) * weight;
    const float loss = (own_share + rule.smoothing * rule.mean_weight) * logf(softmax.total()) +
                       own_share * (softmax.largest() - own_score);
    sums = sums + Four{{loss, weight, above < static_cast<float>(rule.top_k) ? 1.0F : 0, 1}};
  });
  sums = FourOf([&](int e) { return WarpAll(sums.at[e], Plus()); });
  if (rule.loss >= 0) AddToMetric(frame, rule.loss, task, rule.scale * sums.at[0], sums.at[1]);
  AddToMetric(frame, rule.accuracy, task, sums.at[2], sums.at[3]);
}

}  // namespace lamina::cuda::persistent

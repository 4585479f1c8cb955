// Softmax and cross-entropy. The output is p = softmax(x) over each label's scores.
//   loss = scale * mean(-ln p[label]), never clamped      dx = scale * (p - one_hot(label)) /
//   labels
// ops/cross_entropy.h has the same with class weights and smoothing.
#pragma once

#include "layers/built_in.h"
#include "layers/formula/computation.h"
#include "layers/loss/class_scores.h"

namespace lamina {

class SoftmaxLossLayer : public Floating<LossLayer>, public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Scores scores() const override { return Scores::kLogits; }
  Lowered Lower(Builder& net, const Operands& layer) const override;

  // Leaves all the work to ComputeGradient, and the output unwritten.
  void Defer() { deferred_ = true; }
  // Takes the settings of that kNLLLoss and, like it, has no output. Call it before Setup.
  void Replace(const LayerProto& loss) { replaced_ = &loss; }

  const ClassScores& classes() const { return classes_; }
  // It has soft targets or row weights, and so runs a formula in place of the fused kernels.
  bool is_general() const { return general_.has_value(); }

 private:
  CrossEntropyOp TaskOf(const Pass& pass, bool metrics);

  ClassScores classes_;
  std::optional<FormulaComputation> general_;
  bool deferred_ = false;
  const LayerProto* replaced_ = nullptr;
};

}  // namespace lamina

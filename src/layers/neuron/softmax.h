// kSoftmax     y = exp(x) / sum(exp(x))      dx = y (dy - sum(dy y))
// kLogSoftmax  y = x - ln sum(exp(x))        dx = dy - exp(y) sum(dy)
// The sums are along `axis`, and the shape stays. With no axis, a softmax is over the whole row,
// which it flattens, and a log-softmax is along the last axis.
#pragma once

#include "layers/built_in.h"
#include "layers/probabilities.h"
#include "ops/softmax.h"

namespace lamina {

class SoftmaxLayer : public Floating<NeuronLayer>, public Exportable, public MayGiveProbabilities {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;
  Gives OutputWith(const LayerProto& conf) const override;

  bool is_log_over_whole_rows() const { return task_.log && whole_rows_; }

 protected:
  SoftmaxTask task_;

 private:
  bool whole_rows_ = false;
};

}  // namespace lamina

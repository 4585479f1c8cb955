// The negative log-likelihood of log-probabilities x, as PyTorch's nll_loss.
//   loss = scale * mean(-x[label])      dx = -scale * one_hot(label) / rows
#pragma once

#include <memory>

#include "core/fusion.h"
#include "layers/built_in.h"

namespace lamina {

class NllLossLayer : public Floating<LossLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Scores scores() const override { return Scores::kLogProbabilities; }

 protected:
  static constexpr int kLoss = 0;  // Its metrics.
  static constexpr int kAccuracy = 1;

  double scale_ = 1;
  int top_k_ = 1;
};

// Whether the chain starts with a log-softmax over whole rows, and then this loss.
bool IsLogSoftmaxThenNll(const Chain& chain);

// That pair is a softmax loss, and becomes a `Variant` of one.
template <class Variant>
class LogSoftmaxLossFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    if (!IsLogSoftmaxThenNll(chain)) return {};
    auto fused = std::make_unique<Variant>();
    fused->StandInFor(*chain.entries[1].conf);
    if (chain.source_is_trainable) fused->Defer();
    return {2, std::move(fused)};
  }
};

}  // namespace lamina

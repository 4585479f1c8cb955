// Softmax and cross-entropy. The output is p = softmax(x) over the whole row.
//   loss = scale * mean(-ln p[label]), never clamped      dx = scale * (p - one_hot(label)) / rows
#pragma once

#include <memory>

#include "core/fusion.h"
#include "layers/built_in.h"

namespace lamina {

class SoftmaxLossLayer : public Floating<LossLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase, const Pass& pass) final {
    if (!deferred_)
      Compute(pass,
              {.metrics = true, .probabilities = stand_in_ ? &pass.buffer(1) : &pass.output(0)});
  }
  void ComputeGradient(const Pass& pass) final {
    Compute(pass, {.metrics = deferred_, .gradient = &pass.source_grad(0)});
  }
  Scores scores() const override { return Scores::kLogits; }

  // Leaves all the work to ComputeGradient, and the output unwritten.
  void Defer() { deferred_ = true; }
  // Takes the settings of that kNLLLoss, and like it has no output. Before Setup.
  void StandInFor(const LayerProto& loss) { stand_in_ = &loss; }

 protected:
  static constexpr int kLoss = 0;  // Its metrics.
  static constexpr int kAccuracy = 1;

  // What one pass over the scores makes. One of the two blobs is given.
  struct Wanted {
    bool metrics = false;
    const Blob* probabilities = nullptr;
    const Blob* gradient = nullptr;
  };
  virtual void Compute(const Pass& pass, const Wanted& wanted);

  double scale_ = 1;
  int top_k_ = 1;

 private:
  bool deferred_ = false;
  const LayerProto* stand_in_ = nullptr;
};

// In training, softmax, loss and gradient become one pass of a `Variant`.
template <class Variant>
class SoftmaxLossFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    if (chain.At<SoftmaxLossLayer>(0) == nullptr) return {};
    if (!chain.source_is_trainable || chain.entries[0].output_is_read) return {};
    auto fused = std::make_unique<Variant>();
    fused->Defer();
    return {1, std::move(fused)};
  }
};

}  // namespace lamina

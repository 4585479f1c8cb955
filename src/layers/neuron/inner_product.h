// y = f(x W' + b), with x flattened from `axis` on. W is [out, in], or [in, out] with `transpose`.
// f is the identity, unless the planner fuses the next layer's activation in.
//   dz = dy f'    dx = dz W    dW = dz' x    db = the sum of dz's rows
#pragma once

#include "layers/built_in.h"
#include "layers/fusion.h"
#include "ops/gemm.h"
#include "ops/operators.h"

namespace lamina {

class InnerProductLayer : public FullPrecision<NeuronLayer>, public FusedSgdLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;

  bool FuseSgd(int param) override { return param == 0 && (fuses_sgd_ = true); }
  // Before Setup. Its gradient must be a function of its output.
  void Absorb(const Activation& activation) { activation_ = activation; }

  // After Setup: that of x and W.
  const GemmShape& output_gemm() const { return output_gemm_; }

 protected:
  bool activates() const { return activation_.kind != Activation::Kind::kIdentity; }
  const Blob& dz(const Pass& pass) const {
    return activates() ? pass.buffer(0) : pass.output_grad(0);
  }
  // The operands of weight_gemm_.
  const Blob& weight_left(const Pass& pass) const { return transpose_ ? pass.source(0) : dz(pass); }
  const Blob& weight_right(const Pass& pass) const {
    return transpose_ ? dz(pass) : pass.source(0);
  }

  GemmShape output_gemm_;  // x and W
  GemmShape source_gemm_;  // dz and W
  GemmShape weight_gemm_;
  GemmOptions gemm_options_;
  Activation activation_;
  bool transpose_ = false;
  bool has_bias_ = true;
  bool fuses_sgd_ = false;
};

// An inner product and the activation after it become one `Variant`.
template <class Variant>
class InnerProductActivationFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override;
};

// The activation that the inner product at the head of `chain` can absorb, or null.
const Activation* AbsorbableActivation(const Chain& chain);

template <class Variant>
Fusion::Replacement InnerProductActivationFusion<Variant>::Match(const Chain& chain) const {
  const Activation* activation = AbsorbableActivation(chain);
  if (activation == nullptr) return {};
  auto fused = std::make_unique<Variant>();
  fused->Absorb(*activation);
  return {2, std::move(fused)};
}

}  // namespace lamina

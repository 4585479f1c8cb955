// y = f(x W' + b), with x flattened from `axis` on. W is [out, in], or [in, out] with `transpose`.
// f is the identity, unless the planner fuses the next layer's activation in.
//   dz = dy f'    dx = dz W    dW = dz' x    db = the sum of dz's rows
#pragma once

#include "layers/built_in.h"
#include "layers/fusion.h"
#include "layers/lowerable.h"
#include "ops/gemm.h"

namespace lamina {

class InnerProductLayer : public Floating<NeuronLayer>,
                          public FusedSgdLayer,
                          public AccumulatingLayer,
                          public ResidualLayer,
                          public Exportable,
                          public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;

  Values Export(GraphBuilder& graph, const Context& layer) const override;
  Lowered Lower(Builder& net, const Operands& layer) const override;
  bool FuseSgd(int param) override { return param == 0 && (fuses_sgd_ = true); }
  bool AddSourceGradient(bool in_place) override;
  std::unique_ptr<Layer> WithResidual() const override;
  // Fuses an activation in, whose gradient must be a function of its output. Call it before Setup.
  void Absorb(const Activation& activation) { activation_ = activation; }

  // The shape of the GEMM of x and W. It is valid after Setup.
  const GemmShape& output_gemm() const { return output_gemm_; }

 private:
  bool activates() const { return activation_.kind != Activation::Kind::kIdentity; }
  const Blob& dz(const Pass& pass) const {
    return activates() ? pass.buffer(0) : pass.output_grad(0);
  }

  GemmShape output_gemm_;  // x and W
  GemmShape source_gemm_;  // dz and W
  GemmShape weight_gemm_;
  GemmMath math_;
  Activation activation_;
  bool transpose_ = false;
  bool has_bias_ = true;
  bool fuses_sgd_ = false;
  bool adds_residual_ = false;
  bool on_gpu_ = false;
  enum class Accumulation { kNone, kInPlace, kApart } accumulation_ = Accumulation::kNone;
};

}  // namespace lamina

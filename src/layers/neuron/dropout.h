// In training, y = 0 with the chance dropout_ratio, else x / (1 - dropout_ratio). Otherwise y = x.
// No mask is stored: the gradient draws the same random numbers again.
#pragma once

#include "layers/built_in.h"
#include "layers/formula/definition.h"
#include "layers/fusion.h"
#include "layers/lowerable.h"

namespace lamina {

Formula DropoutFormula(double ratio, const Formula::Draws& draws);

class DropoutLayer : public Floating<NeuronLayer>,
                     public HasFormula,
                     public Lowerable,
                     public ResidualLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) final;
  void ComputeGradient(const Pass& pass) final;
  std::unique_ptr<Layer> WithResidual() const final;
  Lowered Lower(Builder& net, const Operands& layer) const final {
    return One(net.Dropout(layer.sources[0], ratio_, random_));
  }

  double ratio() const { return ratio_; }
  const Random& random() const { return random_; }
  const Formula* formula() const override { return &formula_; }

 private:
  bool adds_residual_ = false;
  double ratio_ = 0;
  Random random_{0};
  Formula formula_;
};

}  // namespace lamina

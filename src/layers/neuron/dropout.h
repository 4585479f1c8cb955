// In training, y = 0 with the chance dropout_ratio, else x / (1 - dropout_ratio). Otherwise y = x.
// No mask is stored: the gradient draws the same random numbers again.
#pragma once

#include "layers/built_in.h"
#include "layers/formula/definition.h"
#include "layers/lowerable.h"

namespace lamina {

Formula DropoutFormula(double ratio, const Formula::Draws& draws);

class DropoutLayer : public Floating<NeuronLayer>, public HasFormula, public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase, const Pass& pass) final { Drop(pass, pass.source(0), pass.output(0)); }
  void ComputeGradient(const Pass& pass) final {
    Drop(pass, pass.output_grad(0), pass.source_grad(0));
  }
  Lowered Lower(Builder& net, const Operands& layer) const final {
    return One(net.Dropout(layer.sources[0], ratio_, random_));
  }

  double ratio() const { return ratio_; }
  const Random& random() const { return random_; }
  const Formula* formula() const override { return &formula_; }

 private:
  void Drop(const Pass& pass, const Blob& from, const Blob& to) const;

  double ratio_ = 0;
  Random random_{0};
  Formula formula_;
};

}  // namespace lamina

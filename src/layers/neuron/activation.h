// The element-wise layers:
//   kReLU      y = x, or negative_slope * x below 0
//   kSigmoid   y = 1 / (1 + exp(-x))
//   kTanh      y = tanh(x)
//   kSTanh     y = 1.7159047 tanh(0.66666667 x)
//   kGELU      y = x Phi(x), with the exact normal distribution function
//   kSoftReLU  y = ln(1 + exp(clip(x, -threshold, threshold)))
#pragma once

#include "layers/built_in.h"
#include "layers/formula/definition.h"
#include "layers/lowerable.h"
#include "layers/probabilities.h"
#include "ops/activation.h"

namespace lamina {

class ActivationLayer : public Floating<NeuronLayer>,
                        public Exportable,
                        public Lowerable,
                        public HasFormula,
                        public MayGiveProbabilities {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;
  Lowered Lower(Builder& net, const Operands& layer) const override {
    return One(net.Activate(layer.sources[0], activation_));
  }
  Gives OutputWith(const LayerProto& conf) const override;

  const Activation& activation() const { return activation_; }
  const Formula* formula() const override {
    return formula_.expression.empty() ? nullptr : &formula_;
  }

 private:
  Activation activation_;
  Formula formula_;
};

}  // namespace lamina

// A layer type that is a formula needs only to say which: see neuron/formula_activations.cc.
#pragma once

#include <optional>

#include "layers/built_in.h"
#include "layers/formula/computation.h"
#include "layers/formula/lower.h"

namespace lamina {

template <class Base>
class FormulaBased : public Floating<Base>, public HasFormula, public Exportable, public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    computation_.emplace(Define(conf, net), net);
  }
  void ComputeFeature(Phase, const Pass& pass) override { computation_->Forward(pass); }
  void ComputeGradient(const Pass& pass) override { computation_->Backward(pass); }
  Values Export(GraphBuilder& graph, const Context& layer) const final {
    return computation_->Export(graph, layer);
  }
  Lowered Lower(Builder& net, const Operands& layer) const final {
    return LowerFormula(computation_->last(), net, layer);
  }

  const Formula* formula() const final { return &computation_->last(); }
  bool runs_formula() const final { return true; }

 protected:
  // Checks the settings, throwing Error.
  virtual Formula Define(const LayerProto& conf, SetupContext& net) const = 0;

  std::optional<FormulaComputation> computation_;
};

// What the planner puts in the place of formulas, and of the element-wise layers around them.
class MergedFormulasLayer : public Floating<Layer> {
 public:
  MergedFormulasLayer(std::vector<FormulaPart> parts, Layout layout)
      : parts_(std::move(parts)), layout_(layout) {}

  void Setup(const LayerProto&, SetupContext& net) override {
    computation_.emplace(parts_, net, layout_);
  }
  void ComputeFeature(Phase, const Pass& pass) override { computation_->Forward(pass); }
  void ComputeGradient(const Pass& pass) override { computation_->Backward(pass); }

 private:
  std::vector<FormulaPart> parts_;
  Layout layout_;
  std::optional<FormulaComputation> computation_;
};

}  // namespace lamina

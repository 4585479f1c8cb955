// The work of a layer that is a formula, or several that the planner has merged.
#pragma once

#include <memory>

#include "formula/schedule.h"
#include "lamina/export.h"
#include "lamina/layer.h"
#include "layers/device_constant.h"
#include "layers/formula/bound_formula.h"
#include "runtime/layer_traits.h"

namespace lamina {

class FormulaComputation {
 public:
  // Does the layer's Setup. Without a `layout`, it keeps that of the first source where it can.
  FormulaComputation(std::vector<FormulaPart> parts, SetupContext& net,
                     std::optional<Layout> layout);
  FormulaComputation(Formula formula, SetupContext& net);

  void Forward(const Pass& pass);
  // It computes again what it needs of the forward pass, which costs less than reading it.
  void Backward(const Pass& pass);
  Exportable::Values Export(GraphBuilder& graph, const Exportable::Context& layer) const;

  const Formula& last() const { return parts_.back().formula; }
  const BoundFormula& bound() const { return bound_; }

 private:
  bool is_loss() const { return !last().metrics.empty(); }
  void ChooseLayout(SetupContext& net, std::optional<Layout> layout);
  bool SuitsChannelsLast(const SetupContext& net) const;
  void PlanForward(SetupContext& net);
  void PlanBackward(SetupContext& net);
  std::vector<Blob> Inputs(const Pass& pass);
  // Adds the scratch to `blobs`, and runs the kernels.
  void Run(const formula::Schedule& schedule, std::vector<Blob>& blobs, const Pass& pass) const;

  std::vector<FormulaPart> parts_;
  BoundFormula bound_;
  std::vector<DeviceConstant> tables_;
  formula::Machine machine_;
  std::vector<formula::Slot> inputs_;

  // After the inputs, its slots are the output and then each metric.
  formula::Schedule forward_;
  bool has_output_ = false;
  std::vector<int64_t> metric_row_sizes_;

  // After the inputs, its slots are the output's gradient, and then each source's and each param's.
  formula::Schedule backward_;
  std::vector<formula::Result> gradients_;
  bool pruned_ = false;  // `backward_` computes only the gradients that are wanted.
};

}  // namespace lamina

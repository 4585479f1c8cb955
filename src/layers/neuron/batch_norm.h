// y = (x - mean) / sqrt(variance + epsilon) * weight + bias, for each channel along axis 1.
// In training the statistics are those of the batch's real rows, and the stored ones follow them:
//   running += momentum * (the batch's - running), with the unbiased variance
// Otherwise, and in a frozen layer, they are the stored ones. The planner may fuse in the kAdd of a
// second source and a ReLU, or on a GPU one of several other activations.
#pragma once

#include <optional>

#include "layers/built_in.h"
#include "layers/fusion.h"
#include "layers/lowerable.h"
#include "layers/neuron/sync_batch_norm.h"
#include "ops/batch_norm.h"

namespace lamina {

class BatchNormLayer : public Floating<NeuronLayer>,
                       public Exportable,
                       public Lowerable,
                       public OutputRecomputer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;
  Lowered Lower(Builder& net, const Operands& layer) const override;
  void RecomputeOutput(const Pass& pass) const override;

  // Fuses in the residual addition, the activation, or both. Call it before Setup.
  void Absorb(bool residual, const NormActivation& f);

 protected:
  virtual Shape OutputShape(const Shape& x) const { return x; }
  BatchNormTask TaskOf(const Pass& pass, bool gradient) const;

  BatchNormTask settings_;
  std::optional<SyncBatchNorm> sync_;
};

}  // namespace lamina

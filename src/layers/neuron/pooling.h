// The maximum or the average of each window of each channel. A maximum ignores the padding, and its
// gradient goes to the first pixel that has it.
#pragma once

#include "layers/built_in.h"
#include "layers/fusion.h"
#include "ops/pooling.h"

namespace lamina {

class PoolingLayer : public Floating<NeuronLayer>, public Exportable, public AccumulatingLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) final;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;
  bool AddSourceGradient(bool) override { return adds_ = may_add_; }

  const PoolingTask& task() const { return task_; }
  int dimensions() const { return dimensions_; }

 protected:
  // As in ConvolutionLayer.
  virtual void Prepare(SetupContext& net, const Shape& output);

  PoolingTask task_;
  int dimensions_ = 2;

 private:
  bool may_add_ = false, adds_ = false;
};

}  // namespace lamina

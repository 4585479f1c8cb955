// Learned positions: y[t] = x[t] + weight[offset + t].
#pragma once

#include "layers/built_in.h"
#include "layers/sequence/decodable.h"

namespace lamina {

class PositionsLayer : public Floating<NeuronLayer>, public Exportable, public Decodable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;
  int64_t MostSteps() const override { return size_ - offset_; }
  void Decode(const Pass& pass, const State& state) const override;

 private:
  int64_t size_ = 0, offset_ = 0, steps_ = 0;
};

}  // namespace lamina

// Each id becomes a vector, along a new last axis: its row of a learned table, or for kOneHot of
// the identity. A row of one id becomes [batch, features].
#pragma once

#include "layers/built_in.h"

namespace lamina {

class EmbeddingLayer : public Floating<NeuronLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) final;
  void ComputeFeature(Phase phase, const Pass& pass) final;
  void ComputeGradient(const Pass& pass) final;

 protected:
  // Row i of `sums` becomes the sum of dy's rows whose id is i.
  virtual void SumById(const Blob& ids, const Blob& dy, const Blob& sums) const;

 private:
  int64_t vocabulary_ = 0;
  bool learns_ = true;
};

}  // namespace lamina

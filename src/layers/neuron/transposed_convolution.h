// The transpose of a convolution, which enlarges images by its stride, as PyTorch's
// ConvTranspose2d. W is [channels, filters / groups, height, width].
//
// It is the gradient of the convolution from its output to its source, and the other way round.
#pragma once

#include "layers/built_in.h"
#include "ops/convolution.h"

namespace lamina {

class TransposedConvolutionLayer : public Floating<NeuronLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) final;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;

 protected:
  virtual void Prepare(const LayerProto& conf, SetupContext& net);  // The last part of Setup.

  ConvolutionGeometry geometry_;  // Of the convolution from this layer's output to its source.
  bool has_bias_ = true;

 private:
  GemmMath math_;
  int64_t pad_y_ = 0, pad_x_ = 0;  // Of the output.
  int dimensions_ = 2;
};

}  // namespace lamina

// The cross-correlation of images with filters W, of [filters, channels / groups, height, width]:
//   y[n, f, i, j] = b[f] + the sum over c, u, v of W[f, c, u, v] x[n, c, i s + u d - p, j s + v d -
//   p]
// with stride s, dilation d and zero padding p, where c runs over the channels of f's group.
//
// This plain variant is im2col and a GEMM, or on a GPU the depthwise kernel.
#pragma once

#include "layers/built_in.h"
#include "layers/fusion.h"
#include "ops/convolution.h"
#include "ops/gemm.h"

namespace lamina {

class ConvolutionLayer : public Floating<NeuronLayer>, public Exportable, public AccumulatingLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) final;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;
  Values Export(GraphBuilder& graph, const Context& layer) const override;
  bool AddSourceGradient(bool in_place) override { return adds_ = may_add_ && in_place; }

  // It is valid after Setup.
  const Window& window() const { return window_; }
  int64_t filters() const { return filters_; }
  int64_t groups() const { return groups_; }
  int dimensions() const { return dimensions_; }

 protected:
  // The last part of Setup. A variant that does not support these shapes falls back on this
  // implementation, and on this class's forward and backward passes.
  virtual void Prepare(const LayerProto& conf, SetupContext& net);

  ConvolutionGeometry geometry() const { return {window_, filters_, groups_}; }
  int64_t group_channels() const { return geometry().group_channels(); }
  Shape weight_shape() const { return geometry().weight_shape(); }

  Window window_;
  int64_t filters_ = 0;
  int64_t groups_ = 1;
  bool has_bias_ = true;

 private:
  int dimensions_ = 2;
  GemmMath math_;
  bool may_add_ = false, adds_ = false;
};

}  // namespace lamina

// The cross-correlation of images with filters W, of [filters, channels / groups, height, width]:
//   y[n, f, i, j] = b[f] + the sum over c, u, v of W[f, c, u, v] x[n, c, i s + u d - p, j s + v d -
//   p]
// with stride s, dilation d and zero padding p, where c runs over the channels of f's group.
//
// This plain variant unfolds the windows into rows, and multiplies those by the filters.
#pragma once

#include <functional>

#include "layers/built_in.h"
#include "ops/gemm.h"
#include "ops/image_kernels.h"

namespace lamina {

class ConvolutionLayer : public Floating<NeuronLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) final;
  void ComputeFeature(Phase phase, const Pass& pass) override;
  void ComputeGradient(const Pass& pass) override;

  // After Setup.
  const Window& window() const { return window_; }
  int64_t filters() const { return filters_; }
  int64_t groups() const { return groups_; }

 protected:
  // The end of Setup. A variant that cannot serve these shapes calls this one, and the verbs here.
  virtual void Prepare(const LayerProto& conf, SetupContext& net);

  int64_t group_channels() const { return window_.channels / groups_; }
  Shape weight_shape() const {
    return {filters_, group_channels(), window_.y.kernel, window_.x.kernel};
  }
  // Between the param's order and [filters, height, width, channels / groups].
  void PackWeight(const Pass& pass, const Blob& packed) const;
  void UnpackWeightGradient(const Blob& packed, const Pass& pass) const;
  void AddBias(const Pass& pass) const;
  void ComputeBiasGradient(const Pass& pass) const;

  Window window_;
  int64_t filters_ = 0;
  int64_t groups_ = 1;
  bool has_bias_ = true;
  GemmOptions gemm_options_;

 private:
  // One group of channels of a few images. The numbers are where it starts in each blob.
  struct Piece {
    Window window;
    ChannelRange channels;
    int64_t x, y, weight;
    int64_t patches() const { return window.images * window.out_pixels(); }
  };
  void ForPieces(const std::function<void(const Piece&)>& work) const;

  int64_t images_at_once_ = 1;
  bool keeps_patches_ = false;
};

}  // namespace lamina

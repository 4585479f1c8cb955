// A convolution with few input channels whose source needs no gradient, fused with the ReLU and the
// max pooling after it. Libraries are slow on it, because the sum for each output is so short. It
// needs Ampere or later.
#pragma once

#include "lamina/blob.h"
#include "ops/window.h"

namespace lamina::cuda {

struct FirstConvolution {
  Window window;
  int64_t filters = 0;
  // The size of the max pooling's windows, which have no overlap and no space between them.
  int64_t pool_height = 1;
  int64_t pool_width = 1;
  bool rectifies = false;
  bool tf32x3 = false;  // Use 3xTF32; see WarpSums.

  int64_t patch() const { return window.channels * window.taps(); }
  int64_t out_height() const { return window.y.out / pool_height; }
  int64_t out_width() const { return window.x.out / pool_width; }
  // Whether the backward pass needs a byte for each output, which holds the argmax index or says
  // that no pixel gets a gradient.
  bool selects() const { return rectifies || pool_height * pool_width > 1; }

  // Whether the kernels can do it on this device.
  bool Fits(Device& device) const;
  int64_t GradientScratchFloats(Device& device) const;

  // A blob that a layer lacks is empty.
  void Run(const Blob& x, const Blob& weight, const Blob& bias, const Blob& y,
           const Blob& argmax) const;
  void RunGradient(const Blob& x, const Blob& dy, const Blob& argmax, const Blob& scratch,
                   const Blob& weight_grad, const Blob& bias_grad) const;
};

}  // namespace lamina::cuda

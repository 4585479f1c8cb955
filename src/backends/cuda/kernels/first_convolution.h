// A convolution of few channels whose source needs no gradient, with the ReLU and the maximum after
// it. Libraries do it badly, since the sum for each output is so short. It needs Ampere or later.
#pragma once

#include "lamina/blob.h"
#include "ops/window.h"

namespace lamina::cuda {

struct FirstConvolution {
  Window window;
  int64_t filters = 0;
  // The maximum's windows, which lie edge to edge.
  int64_t pool_height = 1;
  int64_t pool_width = 1;
  bool rectifies = false;
  bool tf32x3 = false;  // As in WarpSums.

  int64_t patch() const { return window.channels * window.taps(); }
  int64_t out_height() const { return window.y.out / pool_height; }
  int64_t out_width() const { return window.x.out / pool_width; }
  // Whether the gradient needs a byte for each output, which says which pixel won, if any.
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

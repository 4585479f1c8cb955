// Convolution of images whose channels are stored last.
#pragma once

#include "ops/gemm.h"
#include "ops/kernel.h"
#include "ops/window.h"

namespace lamina {

struct ConvolutionGeometry {
  Window window;
  int64_t filters = 0;
  int64_t groups = 1;

  LAMINA_HOST_DEVICE int64_t group_channels() const { return window.channels / groups; }
  LAMINA_HOST_DEVICE int64_t group_filters() const { return filters / groups; }
  Shape weight_shape() const {
    return {filters, group_channels(), window.y.kernel, window.x.kernel};
  }
  Shape output_shape() const { return {window.images, filters, window.y.out, window.x.out}; }

  // The buffer that im2col fills: [images at once, output pixels, the size of a filter].
  Shape PatchesShape(const Device& device) const;
  // Whether the gradient finds the forward pass's patches in that buffer, which must then be kept.
  bool KeepsPatches(const Device& device) const;
};

// Finds the output's height and width. Throws Error if no window fits.
void FitWindow(Window& window, bool ceil_mode);

// Between a weight's own order and [filters, height, width, channels / groups].
void PackFilters(const ConvolutionGeometry& geometry, const Blob& weight, const Blob& packed);
void UnpackFilters(const ConvolutionGeometry& geometry, const Blob& packed, const Blob& weight);

struct ConvolutionOp {
  static constexpr const char* kName = "convolution";

  ConvolutionGeometry geometry;
  GemmMath math;
  const Blob& x;
  const Blob& weight;
  const Blob& bias;           // It may be empty.
  const Blob& packed_weight;  // A buffer like the weight, which the gradient reads.
  const Blob& patches;
  const Blob& y;

  const Blob& key() const { return y; }
};

// A gradient that is empty is not computed.
struct ConvolutionGradientOp {
  static constexpr const char* kName = "convolution_gradient";

  ConvolutionGeometry geometry;
  GemmMath math;
  const Blob& x;
  const Blob& weight;
  const Blob& packed_weight;
  const Blob& patches;
  const Blob& packed_gradient;  // Scratch like the weight, of the master dtype.
  const Blob& dy;
  const Blob& dx;
  const Blob& weight_grad;
  const Blob& bias_grad;

  const Blob& key() const { return dy; }
};

// The channels [first, first + count).
struct ChannelRange {
  int64_t first = 0;
  int64_t count = 0;
};

// Copies each window into a row. Each blob starts with the window's first image.
struct Im2colOp {
  static constexpr const char* kName = "im2col";

  Window window;
  ChannelRange range;
  const Blob& x;
  const Blob& patches;  // [images * output pixels, taps, range.count]

  const Blob& key() const { return x; }
};

// The transpose of im2col. It writes only that range of the channels.
struct Col2imOp {
  static constexpr const char* kName = "col2im";

  Window window;
  ChannelRange range;
  const Blob& patches;
  const Blob& dx;

  const Blob& key() const { return dx; }
};

}  // namespace lamina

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

  // Whether the device has a kernel for it that needs none of the ops' buffers: a GPU's depthwise
  // one.
  bool IsDirect(const Device& device) const;
  bool HasFewChannels() const { return groups == 1 && window.channels < 8; }
  // Whether a weight's own order is already that of PackFilters.
  bool IsPacked() const { return group_channels() == 1 || window.taps() == 1; }

  // The buffer that im2col fills: [images at once, output pixels, the size of a filter]. A GPU pads
  // the last axis with zeros, since its fast GEMMs need rows of whole 16-byte packs.
  Shape PatchesShape(const Device& device) const;
  Shape PackedShape(const Device& device) const { return {filters, PatchesShape(device)[2]}; }
  // Whether the gradient finds the forward pass's patches in that buffer, which must then be kept.
  bool KeepsPatches(const Device& device) const;
};

// Finds the output's height and width. Throws Error if no window fits.
void FitWindow(Window& window, bool ceil_mode);

// Between a weight's own order and [filters, height, width, channels / groups]. If `packed` is
// larger than the weight, each of its filters ends in zeros.
void PackFilters(const ConvolutionGeometry& geometry, const Blob& weight, const Blob& packed);
void UnpackFilters(const ConvolutionGeometry& geometry, const Blob& packed, const Blob& weight);

// Those two, for filters that are padded with zeros.
struct PaddedFiltersOp {
  static constexpr const char* kName = "padded_filters";

  ConvolutionGeometry geometry;
  bool packs;          // Otherwise it writes the weight.
  const Blob& weight;  // If it is written, it may have the master dtype.
  const Blob& packed;
  // Each run of this many groups becomes one, in which a filter is 0 on the other groups' channels.
  int64_t merged = 1;

  const Blob& key() const { return packed; }
};

struct ConvolutionOp {
  static constexpr const char* kName = "convolution";

  ConvolutionGeometry geometry;
  GemmMath math;
  const Blob& x;
  const Blob& weight;
  const Blob& bias;           // It may be empty.
  const Blob& packed_weight;  // A buffer of PackedShape, which the gradient reads.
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
  const Blob& packed_gradient;  // Scratch of PackedShape, of the master dtype.
  const Blob& dy;
  const Blob& dx;
  const Blob& weight_grad;
  const Blob& bias_grad;
  bool adds = false;  // To what dx holds.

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
  const Blob& patches;  // A row has range.count channels of each tap, and then zeros.

  const Blob& key() const { return x; }
};

// The transpose of im2col. It writes only that range of the channels.
struct Col2imOp {
  static constexpr const char* kName = "col2im";

  Window window;
  ChannelRange range;
  const Blob& patches;
  const Blob& dx;
  bool adds = false;

  const Blob& key() const { return dx; }
};

}  // namespace lamina

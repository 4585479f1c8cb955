// What convolution and pooling share.
#pragma once

#include "lamina/export.h"
#include "lamina/job.pb.h"
#include "lamina/layer.h"
#include "ops/convolution.h"
#include "ops/window.h"

namespace lamina {

// A window of one pixel over the layer's one source, which is [N, C, H, W], or [N, H, W] for one
// channel. In one dimension it is [N, C, W], an image of one row. Declares that channels are stored
// last.
Window ImageSource(SetupContext& net, int dimensions = 2);

// Reads the kernel, the stride and the padding. A setting for both axes beats those for one.
template <class Conf>
void ReadWindow(const Conf& conf, Window& window) {
  window.x.kernel = conf.has_kernel() ? conf.kernel() : conf.kernel_x();
  window.x.stride = conf.has_stride() ? conf.stride() : conf.stride_x();
  window.x.pad = conf.has_pad() ? conf.pad() : conf.pad_x();
  if (conf.dimensions() == 1) return;
  window.y.kernel = conf.has_kernel() ? conf.kernel() : conf.kernel_y();
  window.y.stride = conf.has_stride() ? conf.stride() : conf.stride_y();
  window.y.pad = conf.has_pad() ? conf.pad() : conf.pad_y();
}

// The same with the dilation, the filters and the groups, which it checks. The window's output is
// still to be found.
ConvolutionGeometry ReadConvolution(const ConvolutionProto& conf, SetupContext& net);

// For a layer whose second param, if it has one, is a bias for each channel of its output.
void AddBias(bool has_bias, const Pass& pass);
void ComputeBiasGradient(bool has_bias, const Pass& pass);

// A shape of [N, C, H, W], without H in one dimension.
Shape InDimensions(int dimensions, const Shape& shape);

// The layer's source, with an axis of one channel if it has none.
GraphBuilder::Value ExportWithChannels(GraphBuilder& graph, const Exportable::Context& layer,
                                       int dimensions);
// An attribute with these numbers for the height and the width, or for the width alone.
GraphBuilder::Ints ForAxes(int dimensions, int64_t y, int64_t x);
// The attributes that Conv and ConvTranspose share.
GraphBuilder::Attributes ExportGeometry(const ConvolutionGeometry& geometry, int dimensions);

}  // namespace lamina

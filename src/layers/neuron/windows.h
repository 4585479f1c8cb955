// What convolution and pooling share.
#pragma once

#include "lamina/export.h"
#include "lamina/layer.h"
#include "ops/convolution.h"
#include "ops/window.h"

namespace lamina {

// A window of one pixel over the layer's one source, which is [N, C, H, W], or [N, H, W] for one
// channel. Declares that channels are stored last.
Window ImageSource(SetupContext& net);

// Reads the kernel, the stride and the padding. A setting for both axes beats those for one.
template <class Conf>
void ReadWindow(const Conf& conf, Window& window) {
  window.y.kernel = conf.has_kernel() ? conf.kernel() : conf.kernel_y();
  window.x.kernel = conf.has_kernel() ? conf.kernel() : conf.kernel_x();
  window.y.stride = conf.has_stride() ? conf.stride() : conf.stride_y();
  window.x.stride = conf.has_stride() ? conf.stride() : conf.stride_x();
  window.y.pad = conf.has_pad() ? conf.pad() : conf.pad_y();
  window.x.pad = conf.has_pad() ? conf.pad() : conf.pad_x();
}

// The layer's source, with an axis of one channel if it has none.
GraphBuilder::Value ExportWithChannels(GraphBuilder& graph, const Exportable::Context& layer);

}  // namespace lamina

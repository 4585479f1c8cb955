#include "layers/neuron/windows.h"

#include "base/fail.h"
#include "layers/built_in.h"
#include "ops/reduce.h"

namespace lamina {

Window ImageSource(SetupContext& net, int dimensions) {
  net.ExpectSources(1);
  const Shape& x = FeatureShape(net, 0);
  if (dimensions == 1 && x.rank() != 2 && x.rank() != 3)
    Fail("with dimensions: 1 it needs [batch, channels, length]; use kReshape or kPermute");
  if (dimensions == 2 && x.rank() != 3 && x.rank() != 4) {
    Fail(
        "it needs images, as [batch, channels, height, width]; set store_conf's shape, or use "
        "kReshape");
  }
  const int64_t height = dimensions == 2 ? x[-2] : 1;
  if (height * x[-1] > INT32_MAX) Fail("an image may have at most 2^31 - 1 pixels");
  const bool has_channels = x.rank() == dimensions + 2;
  net.UseLayouts(has_channels ? Layout::kChannelsLast : Layout::kPlanar, Layout::kChannelsLast);
  return {x[0], has_channels ? x[1] : 1, {height}, {x[-1]}};
}

ConvolutionGeometry ReadConvolution(const ConvolutionProto& conf, SetupContext& net) {
  Window window = ImageSource(net, conf.dimensions());
  if (!conf.has_num_filters()) Fail("it needs convolution_conf {{ num_filters: N }}");
  ReadWindow(conf, window);
  window.x.dilation = conf.has_dilation() ? conf.dilation() : conf.dilation_x();
  if (conf.dimensions() == 2)
    window.y.dilation = conf.has_dilation() ? conf.dilation() : conf.dilation_y();
  if (window.channels % conf.groups() != 0 || conf.num_filters() % conf.groups() != 0) {
    Fail("groups is {}, and must divide both the {} channels and the {} filters", conf.groups(),
         window.channels, conf.num_filters());
  }
  return {window, conf.num_filters(), conf.groups()};
}

void AddBias(bool has_bias, const Pass& pass) {
  if (has_bias) RunOp(BiasActivationOp{{}, pass.param(1), pass.output(0)});
}

void ComputeBiasGradient(bool has_bias, const Pass& pass) {
  if (has_bias && pass.wants_param_grad(1))
    RunOp(SumRowsOp{pass.output_grad(0), pass.param_grad(1)});
}

Shape InDimensions(int dimensions, const Shape& shape) {
  return dimensions == 2 ? shape : Shape{shape[0], shape[1], shape[3]};
}

GraphBuilder::Value ExportWithChannels(GraphBuilder& graph, const Exportable::Context& layer,
                                       int dimensions) {
  return layer.in().rank() == dimensions + 2
             ? layer.sources[0]
             : graph.Reshape(layer.sources[0], layer.in().Row().Batched(1));
}

GraphBuilder::Ints ForAxes(int dimensions, int64_t y, int64_t x) {
  return dimensions == 2 ? GraphBuilder::Ints{y, x} : GraphBuilder::Ints{x};
}

GraphBuilder::Attributes ExportGeometry(const ConvolutionGeometry& geometry, int dimensions) {
  using Ints = GraphBuilder::Ints;
  const auto& [images, channels, y, x] = geometry.window;
  return {{"kernel_shape", ForAxes(dimensions, y.kernel, x.kernel)},
          {"strides", ForAxes(dimensions, y.stride, x.stride)},
          {"pads", dimensions == 2 ? Ints{y.pad, x.pad, y.pad, x.pad} : Ints{x.pad, x.pad}},
          {"dilations", ForAxes(dimensions, y.dilation, x.dilation)},
          {"group", geometry.groups}};
}

}  // namespace lamina

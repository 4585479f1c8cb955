#include "layers/neuron/transposed_convolution.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "layers/neuron/windows.h"
#include "runtime/module.h"

namespace lamina {
namespace {

// Makes the slide that of the convolution from the output to the source.
void TransposeSlide(Slide& slide, int64_t output_pad) {
  if (output_pad >= std::max(slide.stride, slide.dilation))
    Fail("output_pad is {}, and must be less than the stride or the dilation", output_pad);
  slide.out = slide.in;
  slide.in = (slide.out - 1) * slide.stride + slide.span() + output_pad - 2 * slide.pad;
  if (slide.in < 1) Fail("pad is {}, which leaves nothing of the output", slide.pad);
}

enum TransposedBuffer { kPacked, kUnfolded, kPackedGrad };

}  // namespace

void TransposedConvolutionLayer::Setup(const LayerProto& conf, SetupContext& net) {
  const ConvolutionProto& own = conf.convolution_conf();
  dimensions_ = own.dimensions();
  has_bias_ = own.bias_term();
  geometry_ = ReadConvolution(own, net);
  Window& window = geometry_.window;
  std::swap(window.channels, geometry_.filters);
  pad_x_ = own.has_output_pad() ? own.output_pad() : own.output_pad_x();
  if (dimensions_ == 2) pad_y_ = own.has_output_pad() ? own.output_pad() : own.output_pad_y();
  TransposeSlide(window.y, pad_y_);
  TransposeSlide(window.x, pad_x_);
  const Shape y{window.images, window.channels, window.y.in, window.x.in};
  const Shape weight = geometry_.weight_shape();
  if (std::max(window.in_pixels(), weight.row_size()) > INT32_MAX)
    Fail("an image may have at most 2^31 - 1 pixels, and a filter as many weights");

  const auto init = DefaultInit::Uniform(1 / std::sqrt(static_cast<double>(weight.row_size())));
  net.AddParam("weight", InDimensions(dimensions_, weight), init);
  if (has_bias_) net.AddParam("bias", {window.channels}, init);
  net.AddOutput(InDimensions(dimensions_, y));
  net.GradientReads(Reads::kSources);
  Prepare(conf, net);
}

void TransposedConvolutionLayer::Prepare(const LayerProto&, SetupContext& net) {
  const Shape weight = geometry_.PackedShape(net.device());
  const Shape patches = geometry_.PatchesShape(net.device());
  math_ = GemmMathFor(net, {patches.Count(0, 2), patches[2], geometry_.group_filters()});
  net.AddScratch({weight, net.dtype()});
  net.AddScratch({patches, net.dtype()});
  if (net.phase() == Phase::kTrain) net.AddScratch({weight, MasterType(net.dtype())});
}

void TransposedConvolutionLayer::ComputeFeature(Phase, const Pass& pass) {
  PackFilters(geometry_, pass.param(0), pass.buffer(kPacked));
  RunOp(ConvolutionGradientOp{geometry_, math_, pass.output(0), pass.param(0), pass.buffer(kPacked),
                              pass.buffer(kUnfolded), NoBlob(), pass.source(0), pass.output(0),
                              NoBlob(), NoBlob()});
  AddBias(has_bias_, pass);
}

// The convolution runs even if the source wants no gradient, since it fills the patches.
void TransposedConvolutionLayer::ComputeGradient(const Pass& pass) {
  const Blob& dy = pass.output_grad(0);
  RunOp(ConvolutionOp{geometry_, math_, dy, pass.param(0), NoBlob(), pass.buffer(kPacked),
                      pass.buffer(kUnfolded), pass.source_grad(0)});
  if (pass.wants_param_grad(0)) {
    RunOp(ConvolutionGradientOp{geometry_, math_, dy, pass.param(0), pass.buffer(kPacked),
                                pass.buffer(kUnfolded), pass.buffer(kPackedGrad), pass.source(0),
                                NoBlob(), pass.param_grad(0), NoBlob()});
  }
  ComputeBiasGradient(has_bias_, pass);
}

Exportable::Values TransposedConvolutionLayer::Export(GraphBuilder& graph,
                                                      const Context& layer) const {
  GraphBuilder::Attributes attributes = ExportGeometry(geometry_, dimensions_);
  attributes["output_padding"] = ForAxes(dimensions_, pad_y_, pad_x_);
  return {graph.Op("ConvTranspose",
                   layer.WithParams(graph, ExportWithChannels(graph, layer, dimensions_)),
                   attributes)};
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<TransposedConvolutionLayer>(
      registry, "kTransposedConvolution",
      {.summary = "Enlarges images with learned filters (deconvolution)",
       .settings = {"convolution_conf"}});
  AddLibraryChoice("kTransposedConvolution", DeviceKind::kGpu, {"cudnn", "kTransposedConvolution"});
  AddLibraryChoice("kTransposedConvolution", DeviceKind::kCpu,
                   {"onednn", "kTransposedConvolution"});
}

}  // namespace lamina

#include "layers/neuron/convolution.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/neuron/windows.h"

namespace lamina {
namespace {

enum ConvolutionBuffer { kPackedWeight, kPatches, kPackedGradient };

}  // namespace

void ConvolutionLayer::Setup(const LayerProto& conf, SetupContext& net) {
  const ConvolutionProto& own = conf.convolution_conf();
  window_ = ReadConvolution(own, net).window;
  if (own.output_pad() + own.output_pad_x() + own.output_pad_y() > 0)
    Fail("output_pad is for kTransposedConvolution");
  FitWindow(window_, false);
  filters_ = own.num_filters();
  groups_ = own.groups();
  has_bias_ = own.bias_term();
  dimensions_ = own.dimensions();
  if (weight_shape().row_size() > INT32_MAX) Fail("a filter may have at most 2^31 - 1 weights");

  const auto init =
      DefaultInit::Uniform(1 / std::sqrt(static_cast<double>(weight_shape().row_size())));
  net.AddParam("weight", InDimensions(dimensions_, weight_shape()), init);
  if (has_bias_) net.AddParam("bias", {filters_}, init);
  net.AddOutput(InDimensions(dimensions_, geometry().output_shape()));
  net.GradientReads(Reads::kSources);
  Prepare(conf, net);
}

void ConvolutionLayer::Prepare(const LayerProto&, SetupContext& net) {
  const bool direct = geometry().IsDirect(net.device());
  may_add_ = net.device().kind() == DeviceKind::kGpu;
  if (direct || !geometry().KeepsPatches(net.device())) net.Declare(Trait::kSeparableGradient);
  if (direct) {
    for (int buffer = 0; buffer <= kPackedGradient; ++buffer) net.AddScratch({{0}, net.dtype()});
    return net.AddNote("depthwise");
  }
  const Shape packed = geometry().PackedShape(net.device());
  const BlobSpec patches{geometry().PatchesShape(net.device()), net.dtype()};
  math_ =
      GemmMathFor(net, {patches.shape.Count(0, 2), geometry().group_filters(), patches.shape[2]});
  net.AddSaved({packed, net.dtype()});
  geometry().KeepsPatches(net.device()) ? net.AddSaved(patches) : net.AddScratch(patches);
  if (net.phase() == Phase::kTrain) net.AddScratch({packed, MasterType(net.dtype())});
}

void ConvolutionLayer::ComputeFeature(Phase, const Pass& pass) {
  RunOp(ConvolutionOp{geometry(), math_, pass.source(0), pass.param(0),
                      has_bias_ ? pass.param(1) : NoBlob(), pass.buffer(kPackedWeight),
                      pass.buffer(kPatches), pass.output(0)});
}

void ConvolutionLayer::ComputeGradient(const Pass& pass) {
  RunOp(ConvolutionGradientOp{
      geometry(), math_, pass.source(0), pass.param(0), pass.buffer(kPackedWeight),
      pass.buffer(kPatches), pass.buffer(kPackedGradient), pass.output_grad(0),
      pass.wants_source_grad(0) ? pass.source_grad(0) : NoBlob(),
      pass.wants_param_grad(0) ? pass.param_grad(0) : NoBlob(),
      has_bias_ && pass.wants_param_grad(1) ? pass.param_grad(1) : NoBlob(), adds_});
}

Exportable::Values ConvolutionLayer::Export(GraphBuilder& graph, const Context& layer) const {
  return {graph.Op("Conv", layer.WithParams(graph, ExportWithChannels(graph, layer, dimensions_)),
                   ExportGeometry(geometry(), dimensions_))};
}

LAMINA_REGISTER(registry) {
  const auto add = AddForEveryDevice<ConvolutionLayer>;
  add(registry, "kConvolution",
      {.summary = "Slides learned filters over images, or along one axis",
       .settings = {"convolution_conf"}});
  add(registry, "kCudnnConv",
      {.summary = "The same as kConvolution; on a GPU, by cuDNN",
       .settings = {"convolution_conf"}});
  AddLibraryChoice("kConvolution", DeviceKind::kGpu, {"cudnn", "kConvolution"});
  AddLibraryChoice("kCudnnConv", DeviceKind::kGpu, {"cudnn", "kConvolution", true});
  for (const char* type : {"kConvolution", "kCudnnConv"})
    AddLibraryChoice(type, DeviceKind::kCpu, {"onednn", "kConvolution"});
}

}  // namespace lamina

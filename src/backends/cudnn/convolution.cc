#include "layers/neuron/convolution.h"

#include "backends/cudnn/convolution_engines.h"
#include "layers/fusion.h"
#include "layers/neuron/transposed_convolution.h"
#include "layers/neuron/windows.h"
#include "runtime/gpu_device.h"
#include "runtime/module.h"

namespace lamina::cuda {
namespace {

// Whether Lamina's own kernels are faster than cuDNN's repeatable engines. im2col and a GEMM are,
// if a filter has few channels. They also are where cuDNN must pad or skip pixels, as long as the
// patches fit the L2 cache, which grows with the card. A pointwise convolution is a GEMM in cuDNN
// too.
bool SuitsOwnKernels(const ConvolutionGeometry& geometry, const SetupContext& net) {
  constexpr int64_t kCachedBytesEach = 150'000;  // For each multiprocessor.
  if (geometry.IsDirect(net.device()) || geometry.HasFewChannels()) return true;
  const Window& window = geometry.window;
  const auto is_dense = [](const Slide& slide) { return slide.stride * slide.dilation == 1; };
  const bool aligned = window.channels % 32 == 0 && geometry.filters % 8 == 0;
  if (geometry.groups > 1 ||
      (is_dense(window.y) && is_dense(window.x) && (aligned || window.taps() == 1)))
    return false;
  const Shape patches{window.images, window.out_pixels(), window.taps(), window.channels};
  return patches.size() <=
         kCachedBytesEach * SpecOf(net.device()).multiprocessors / SizeOf(net.dtype());
}

class CudnnConvLayer : public ConvolutionLayer, public ParamPacker {
 public:
  bool AddSourceGradient(bool in_place) override {
    if (!engines_) return ConvolutionLayer::AddSourceGradient(in_place);
    return in_place && engines_->Accumulate();
  }
  bool PackAhead() override { return packed_ahead_ = engines_ && engines_->packs(); }
  void PackParams(const Pass& pass) const override { engines_->PackWeight(pass); }

  void ComputeFeature(Phase phase, const Pass& pass) override {
    if (!engines_) return ConvolutionLayer::ComputeFeature(phase, pass);
    if (!packed_ahead_) PackParams(pass);
    engines_->Forward(pass, pass.source(0), pass.output(0));
    AddBias(has_bias_, pass);
  }

  void ComputeGradient(const Pass& pass) override {
    if (!engines_) return ConvolutionLayer::ComputeGradient(pass);
    const Blob& dy = pass.output_grad(0);
    ComputeBiasGradient(has_bias_, pass);
    if (pass.wants_param_grad(0)) engines_->ToWeight(pass, pass.source(0), dy);
    if (pass.wants_source_grad(0)) engines_->ToSource(pass, dy, pass.source_grad(0));
  }

 private:
  void Prepare(const LayerProto& conf, SetupContext& net) override {
    if (conf.type() != kCudnnConv && SuitsOwnKernels(geometry(), net)) {
      net.AddNote("by Lamina's own kernels");
      return ConvolutionLayer::Prepare(conf, net);
    }
    engines_ = ConvolutionEngines::Setup(geometry(), conf.convolution_conf(), false, net);
    if (engines_) return;
    ConvolutionLayer::Prepare(conf, net);
    WarnOfNoEngine(net);
  }

  bool packed_ahead_ = false;
  std::optional<ConvolutionEngines> engines_;
};

class CudnnTransposedConvLayer : public TransposedConvolutionLayer {
 public:
  void ComputeFeature(Phase phase, const Pass& pass) override {
    if (!engines_) return TransposedConvolutionLayer::ComputeFeature(phase, pass);
    engines_->PackWeight(pass);
    engines_->ToSource(pass, pass.source(0), pass.output(0));
    AddBias(has_bias_, pass);
  }

  void ComputeGradient(const Pass& pass) override {
    if (!engines_) return TransposedConvolutionLayer::ComputeGradient(pass);
    const Blob& dy = pass.output_grad(0);
    ComputeBiasGradient(has_bias_, pass);
    if (pass.wants_param_grad(0)) engines_->ToWeight(pass, dy, pass.source(0));
    if (pass.wants_source_grad(0)) engines_->Forward(pass, dy, pass.source_grad(0));
  }

 private:
  void Prepare(const LayerProto& conf, SetupContext& net) override {
    if (!SuitsOwnKernels(geometry_, net))
      engines_ = ConvolutionEngines::Setup(geometry_, conf.convolution_conf(), true, net);
    if (engines_) return;
    TransposedConvolutionLayer::Prepare(conf, net);
    net.AddNote("by Lamina's own kernels");
  }

  std::optional<ConvolutionEngines> engines_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudnnConvLayer>(LibraryVariant("kConvolution"), {.device = DeviceKind::kGpu});
  registry.Add<CudnnTransposedConvLayer>(LibraryVariant("kTransposedConvolution"),
                                         {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

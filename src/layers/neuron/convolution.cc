#include "layers/neuron/convolution.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/neuron/windows.h"
#include "ops/operators.h"

namespace lamina {
namespace {

enum ConvolutionBuffer { kPackedWeight, kPatches, kPackedGradient };

}  // namespace

void ConvolutionLayer::Setup(const LayerProto& conf, SetupContext& net) {
  window_ = ImageSource(net);
  if (!conf.convolution_conf().has_num_filters())
    Fail("it needs convolution_conf {{ num_filters: N }}");
  const ConvolutionProto& own = conf.convolution_conf();
  ReadWindow(own, window_);
  window_.y.dilation = own.has_dilation() ? own.dilation() : own.dilation_y();
  window_.x.dilation = own.has_dilation() ? own.dilation() : own.dilation_x();
  FitWindow(window_, false);
  filters_ = own.num_filters();
  groups_ = own.groups();
  has_bias_ = own.bias_term();
  if (window_.channels % groups_ != 0 || filters_ % groups_ != 0) {
    Fail("groups is {}, and must divide both the {} channels and the {} filters", groups_,
         window_.channels, filters_);
  }
  if (weight_shape().row_size() > INT32_MAX) Fail("a filter may have at most 2^31 - 1 weights");

  const auto init =
      DefaultInit::Uniform(1 / std::sqrt(static_cast<double>(weight_shape().row_size())));
  net.AddParam("weight", weight_shape(), init);
  if (has_bias_) net.AddParam("bias", {filters_}, init);
  net.AddOutput({window_.images, filters_, window_.y.out, window_.x.out});
  net.GradientReads(Reads::kSources);
  Prepare(conf, net);
}

void ConvolutionLayer::Prepare(const LayerProto&, SetupContext& net) {
  // A CPU's patches should stay in its cache, and a GPU's should fill it with work.
  const int64_t wanted = net.device().kind() == DeviceKind::kCpu ? 1 << 19 : 1 << 24;
  const Shape patches{window_.out_pixels(), weight_shape().row_size()};
  images_at_once_ = std::clamp<int64_t>(wanted / patches.size(), 1, window_.images);
  gemm_options_ =
      GemmOptionsFor(net, {images_at_once_ * patches[0], filters_ / groups_, patches[1]});
  net.AddSaved({weight_shape(), net.dtype()});
  // A few patches are worth keeping for the gradient.
  constexpr int64_t kMostKept = 1 << 23;
  const BlobSpec buffer{patches.Batched(images_at_once_), net.dtype()};
  keeps_patches_ =
      groups_ == 1 && images_at_once_ == window_.images && buffer.shape.size() <= kMostKept;
  keeps_patches_ ? net.AddSaved(buffer) : net.AddScratch(buffer);
  if (net.phase() == Phase::kTrain) net.AddScratch({weight_shape(), MasterType(net.dtype())});
}

void ConvolutionLayer::ForPieces(const std::function<void(const Piece&)>& work) const {
  for (int64_t first = 0; first < window_.images; first += images_at_once_) {
    Window window = window_;
    window.images = std::min(images_at_once_, window_.images - first);
    for (int64_t group = 0; group < groups_; ++group) {
      const int64_t filter = group * filters_ / groups_;
      work({window,
            {group * group_channels(), group_channels()},
            window.In(first, 0, 0),
            first * window.out_pixels() * filters_ + filter,
            filter * group_channels() * window.taps()});
    }
  }
}

void ConvolutionLayer::ComputeFeature(Phase, const Pass& pass) {
  const Blob& patches = pass.buffer(kPatches);
  PackWeight(pass, pass.buffer(kPackedWeight));
  ForPieces([&](const Piece& piece) {
    KernelsOf<ImageKernels>(pass.device())
        .Im2col(piece.window, piece.channels, ElementsFrom(pass.source(0), piece.x), patches);
    OperatorsOf(pass.device())
        .Gemm({.m = piece.patches(),
               .n = filters_ / groups_,
               .k = patches.shape()[2],
               .transpose_b = true,
               .ldc = filters_},
              patches, ElementsFrom(pass.buffer(kPackedWeight), piece.weight),
              ElementsFrom(pass.output(0), piece.y), gemm_options_);
  });
  AddBias(pass);
}

void ConvolutionLayer::ComputeGradient(const Pass& pass) {
  const ImageKernels& images = KernelsOf<ImageKernels>(pass.device());
  const Operators& operators = OperatorsOf(pass.device());
  const Blob& patches = pass.buffer(kPatches);
  const int64_t filters = filters_ / groups_;
  const int64_t depth = patches.shape()[2];
  ForPieces([&](const Piece& piece) {
    const Blob dy = ElementsFrom(pass.output_grad(0), piece.y);
    if (pass.wants_param_grad(0)) {
      if (!keeps_patches_)
        images.Im2col(piece.window, piece.channels, ElementsFrom(pass.source(0), piece.x), patches);
      operators.Gemm(
          {.m = filters, .n = depth, .k = piece.patches(), .transpose_a = true, .lda = filters_},
          dy, patches, ElementsFrom(pass.buffer(kPackedGradient), piece.weight),
          gemm_options_.Adding(piece.x > 0));
    }
    if (!pass.wants_source_grad(0)) return;
    operators.Gemm({.m = piece.patches(), .n = depth, .k = filters, .lda = filters_}, dy,
                   ElementsFrom(pass.buffer(kPackedWeight), piece.weight), patches, gemm_options_);
    images.Col2im(piece.window, piece.channels, patches,
                  ElementsFrom(pass.source_grad(0), piece.x));
  });
  if (pass.wants_param_grad(0)) UnpackWeightGradient(pass.buffer(kPackedGradient), pass);
  ComputeBiasGradient(pass);
}

void ConvolutionLayer::PackWeight(const Pass& pass, const Blob& packed) const {
  OperatorsOf(pass.device()).Transpose(pass.param(0), group_channels(), window_.taps(), packed);
}

void ConvolutionLayer::UnpackWeightGradient(const Blob& packed, const Pass& pass) const {
  OperatorsOf(pass.device())
      .Transpose(packed, window_.taps(), group_channels(), pass.param_grad(0));
}

void ConvolutionLayer::AddBias(const Pass& pass) const {
  if (has_bias_) OperatorsOf(pass.device()).AddBias(pass.param(1), pass.output(0));
}

void ConvolutionLayer::ComputeBiasGradient(const Pass& pass) const {
  if (!has_bias_ || !pass.wants_param_grad(1)) return;
  OperatorsOf(pass.device()).SumRows(pass.output_grad(0), pass.param_grad(1));
}

LAMINA_REGISTER(registry) {
  const auto add = AddForEveryDevice<ConvolutionLayer>;
  add(registry, "kConvolution",
      {.summary = "Slides learned filters over images", .settings = {"convolution_conf"}});
  add(registry, "kCudnnConv",
      {.summary = "The same as kConvolution; on a GPU, by cuDNN",
       .settings = {"convolution_conf"}});
}

}  // namespace lamina

// Convolution as im2col and a GEMM, on every device.
#include "ops/convolution.h"

#include <algorithm>
#include <functional>

#include "base/align.h"
#include "base/fail.h"
#include "ops/copy.h"
#include "ops/reduce.h"

namespace lamina {
namespace {

// One group of channels of a few images. The numbers are where it starts in each blob.
struct ImageSlab {
  Window window;
  ChannelRange channels;
  int64_t x, y, weight;

  int64_t patches() const { return window.images * window.out_pixels(); }
};

void ForSlabs(const ConvolutionGeometry& g, const Shape& patches,
              const std::function<void(const ImageSlab&)>& work) {
  const int64_t images_at_once = patches[0];
  for (int64_t first = 0; first < g.window.images; first += images_at_once) {
    Window window = g.window;
    window.images = std::min(images_at_once, g.window.images - first);
    for (int64_t group = 0; group < g.groups; ++group) {
      const int64_t filter = group * g.group_filters();
      work({window,
            {group * g.group_channels(), g.group_channels()},
            window.In(first, 0, 0),
            first * window.out_pixels() * g.filters + filter,
            filter * patches[2]});
    }
  }
}

void ConvolveByGemm(const ConvolutionOp& op) {
  const ConvolutionGeometry& g = op.geometry;
  const bool adds_bias = g.groups == 1;
  PackFilters(g, op.weight, op.packed_weight);
  ForSlabs(g, op.patches.shape(), [&](const ImageSlab& slab) {
    RunOp(Im2colOp{slab.window, slab.channels, ElementsFrom(op.x, slab.x), op.patches});
    RunOp(GemmOp{{.m = slab.patches(),
                  .n = g.group_filters(),
                  .k = op.patches.shape()[2],
                  .transpose_b = true,
                  .ldc = g.filters},
                 op.patches,
                 ElementsFrom(op.packed_weight, slab.weight),
                 ElementsFrom(op.y, slab.y),
                 op.math,
                 0,
                 1,
                 nullptr,
                 adds_bias ? op.bias : NoBlob()});
  });
  if (!op.bias.empty() && !adds_bias) RunOp(BiasActivationOp{{}, op.bias, op.y});
}

void ConvolveGradientByGemm(const ConvolutionGradientOp& op) {
  const ConvolutionGeometry& g = op.geometry;
  const int64_t depth = op.patches.shape()[2];
  const bool has_patches = g.KeepsPatches(op.dy.device());
  ForSlabs(g, op.patches.shape(), [&](const ImageSlab& slab) {
    const Blob dy = ElementsFrom(op.dy, slab.y);
    if (!op.weight_grad.empty()) {
      if (!has_patches)
        RunOp(Im2colOp{slab.window, slab.channels, ElementsFrom(op.x, slab.x), op.patches});
      RunOp(GemmOp{{.m = g.group_filters(),
                    .n = depth,
                    .k = slab.patches(),
                    .transpose_a = true,
                    .lda = g.filters},
                   dy,
                   op.patches,
                   ElementsFrom(op.packed_gradient, slab.weight),
                   op.math,
                   /*beta=*/slab.x > 0 ? 1.0 : 0.0});
    }
    if (op.dx.empty()) return;
    RunOp(GemmOp{{.m = slab.patches(), .n = depth, .k = g.group_filters(), .lda = g.filters},
                 dy,
                 ElementsFrom(op.packed_weight, slab.weight),
                 op.patches,
                 op.math});
    RunOp(Col2imOp{slab.window, slab.channels, op.patches, ElementsFrom(op.dx, slab.x), op.adds});
  });
  if (!op.weight_grad.empty()) UnpackFilters(g, op.packed_gradient, op.weight_grad);
  if (!op.bias_grad.empty()) RunOp(SumRowsOp{op.dy, op.bias_grad});
}

}  // namespace

bool ConvolutionGeometry::IsDirect(const Device& device) const {
  constexpr int64_t kMostWeights = 1 << 21;  // Their partial sums must fit the device's workspace.
  return device.kind() == DeviceKind::kGpu && groups > 1 && group_channels() == 1 &&
         weight_shape().size() <= kMostWeights && window.FitsIn32Bits(filters);
}

// On a CPU, the im2col buffer should fit in the cache. On a GPU, it should be large enough to fill
// the card with work.
Shape ConvolutionGeometry::PatchesShape(const Device& device) const {
  const bool on_cpu = device.kind() == DeviceKind::kCpu;
  const int64_t wanted = on_cpu ? 1 << 19 : 1 << 24;
  const Shape image{window.out_pixels(), RoundUp(weight_shape().row_size(), on_cpu ? 1 : 8)};
  return image.Batched(std::clamp<int64_t>(wanted / image.size(), 1, window.images));
}

// A GPU rather makes them again, on its side stream, unless they are those of the net's input.
bool ConvolutionGeometry::KeepsPatches(const Device& device) const {
  constexpr int64_t kMostKept = 1 << 23;
  if (device.kind() == DeviceKind::kGpu && !HasFewChannels()) return false;
  const Shape patches = PatchesShape(device);
  return groups == 1 && patches[0] == window.images && patches.size() <= kMostKept;
}

void FitWindow(Window& window, bool ceil_mode) {
  for (Slide* slide : {&window.y, &window.x}) {
    const int64_t room =
        slide->in + 2 * slide->pad - slide->span() + (ceil_mode ? slide->stride - 1 : 0);
    if (room < 0) {
      Fail("its kernel spans {}x{}, and the image is only {}x{}, or {}x{} with its padding",
           window.y.span(), window.x.span(), window.y.in, window.x.in,
           window.y.in + 2 * window.y.pad, window.x.in + 2 * window.x.pad);
    }
    slide->out = room / slide->stride + 1;
    // As in PyTorch, rounding up adds no window that starts past the image.
    if (ceil_mode && slide->Pixel(slide->out - 1, 0) >= slide->in) --slide->out;
  }
}

void PackFilters(const ConvolutionGeometry& geometry, const Blob& weight, const Blob& packed) {
  if (packed.size() > weight.size()) return RunOp(PaddedFiltersOp{geometry, true, weight, packed});
  RunOp(TransposeOp{weight, geometry.group_channels(), geometry.window.taps(), packed});
}

void UnpackFilters(const ConvolutionGeometry& geometry, const Blob& packed, const Blob& weight) {
  if (packed.size() > weight.size()) return RunOp(PaddedFiltersOp{geometry, false, weight, packed});
  RunOp(TransposeOp{packed, geometry.window.taps(), geometry.group_channels(), weight});
}

LAMINA_REGISTER_KERNELS() {
  for (const DeviceKind device : {DeviceKind::kCpu, DeviceKind::kGpu}) {
    AddKernel({"im2col", device, 1}, ConvolveByGemm);
    AddKernel({"im2col", device, 1}, ConvolveGradientByGemm);
  }
}

}  // namespace lamina

// The public ops that keep a buffer for their gradients: the norms and convolution.
#include <algorithm>

#include "base/align.h"
#include "ops/api/check.h"
#include "ops/batch_norm.h"
#include "ops/convolution.h"
#include "ops/layer_norm.h"
#include "ops/reduce.h"

namespace lamina::ops {
namespace {

using BufferParts = std::vector<BlobSpec>;

BlobSpec BufferFor(const BufferParts& parts) {
  int64_t bytes = 0;
  for (const BlobSpec& part : parts) bytes += Aligned(part.bytes());
  return {{bytes}, DType::kUInt8};
}

std::vector<Blob> CutUp(const Blob& buffer, const BufferParts& parts, const Blob& x) {
  Expect("the buffer", buffer, BufferFor(parts), x.device());
  std::vector<Blob> blobs;
  int64_t offset = 0;
  for (const BlobSpec& part : parts) {
    blobs.push_back(buffer.View(part, offset));
    offset += Aligned(part.bytes());
  }
  return blobs;
}

// The buffer holds the statistics, and the terms of the weight's gradient.
BufferParts LayerNormParts(const BlobSpec& x, const Shape& weight) {
  if (x.shape.size() == 0 || weight.rank() > x.shape.rank() ||
      !std::equal(weight.dims().rbegin(), weight.dims().rend(), x.shape.dims().rbegin()))
    Fail("x is {}, and must have elements and end in the weight's shape, {}", x.shape.ToString(),
         weight.ToString());
  return {{{x.shape.size() / weight.size(), 2}, MasterType(x.dtype)},
          {weight, MasterType(x.dtype)}};  // For a param's gradient that is not wanted.
}

LayerNormTask LayerNormTaskOf(const Blob& x, const Blob& weight, const Blob& buffer) {
  ExpectFloating(x);
  ExpectMaster("the weight", weight, weight.shape(), x);
  const std::vector<Blob> parts = CutUp(buffer, LayerNormParts(x.spec(), weight.shape()), x);
  return {.x = x,
          .weight = weight,
          .statistics = parts[0],
          .weight_grad = parts[1],
          .bias_grad = parts[1]};
}

BufferParts BatchNormParts(const BlobSpec& x) {
  if (x.shape.rank() < 2 || x.shape.size() == 0)
    Fail("x is {}, and must have rows and channels", x.shape.ToString());
  return {BatchNormStatistics(x), BatchNormScratch(x)};
}

BatchNormTask BatchNormTaskOf(const Blob& x, const BatchNormParams& params, const StepInfo* step,
                              const Blob& buffer) {
  ExpectFloating(x);
  const std::vector<Blob> parts = CutUp(buffer, BatchNormParts(x.spec()), x);
  for (const Blob* param :
       {&params.weight, &params.bias, &params.running_mean, &params.running_var})
    ExpectMaster("a param", *param, {x.shape()[1]}, x);
  ExpectAligned("x", x);
  if (step == nullptr) Fail("it needs the step, which says how many rows are real");
  return {.pixels = x.shape().Count(2, x.shape().rank()),
          .momentum = params.momentum,
          .epsilon = params.epsilon,
          .from_batch = params.training,
          .step = step,
          .x = x,
          .weight = params.weight,
          .bias = params.bias,
          .running_mean = params.running_mean,
          .running_var = params.running_var,
          .statistics = parts[0],
          .parts = parts[1]};
}

ConvolutionGeometry GeometryOf(const Shape& x, const Shape& weight,
                               const ConvolutionOptions& options) {
  const int64_t groups = options.groups;
  if (std::min({options.stride[0], options.stride[1], options.dilation[0], options.dilation[1],
                groups}) < 1 ||
      std::min(options.pad[0], options.pad[1]) < 0)
    Fail("stride, dilation and groups must be at least 1, and pad at least 0");
  if (x.rank() != 4 || weight.rank() != 4 || x.size() == 0 || weight.size() == 0 ||
      x[1] != weight[1] * groups || weight[0] % groups != 0) {
    Fail(
        "x is {} and the weight {}; they must be [N, C, H, W] and [filters, C / {}, height, width]",
        x.ToString(), weight.ToString(), groups);
  }
  const auto slide = [&](int axis) {
    return Slide{x[2 + axis],          0,
                 weight[2 + axis],     options.stride.at(axis),
                 options.pad.at(axis), options.dilation.at(axis)};
  };
  ConvolutionGeometry geometry{{x[0], x[1], slide(0), slide(1)}, weight[0], groups};
  FitWindow(geometry.window, false);
  return geometry;
}

BufferParts ConvolutionParts(const ConvolutionGeometry& geometry, DType dtype,
                             const Device& device) {
  return {{geometry.PackedShape(device), dtype},
          {geometry.PatchesShape(device), dtype},
          {geometry.PackedShape(device), MasterType(dtype)}};
}

}  // namespace

BlobSpec LayerNormBuffer(const BlobSpec& x, const Shape& weight) {
  return At(__func__, [&] { return BufferFor(LayerNormParts(x, weight)); });
}

void LayerNorm(const Blob& x, const Blob& weight, const Blob& bias, double epsilon,
               const Blob& buffer, const Blob& y) {
  At(__func__, [&] {
    LayerNormTask task = LayerNormTaskOf(x, weight, buffer);
    ExpectLike("the bias", task.bias = bias, weight);
    ExpectLike("y", task.y = y, x);
    task.epsilon = epsilon;
    RunOp(LayerNormOp{task});
  });
}

void LayerNormGradient(const Blob& x, const Blob& weight, const Blob& buffer, const Blob& dy,
                       const Gradients& gradients) {
  At(__func__, [&] {
    LayerNormTask task = LayerNormTaskOf(x, weight, buffer);
    ExpectLike("dy", task.dy = dy, x);
    ExpectLike("x's gradient", task.dx = gradients.x, x);
    if (!gradients.weight.empty())
      ExpectLike("the weight's gradient", task.weight_grad = gradients.weight, weight);
    if (!gradients.bias.empty())
      ExpectLike("the bias's gradient", task.bias_grad = gradients.bias, weight);
    // This comes first, since x's gradient may overwrite dy.
    if (!gradients.weight.empty() || !gradients.bias.empty()) RunOp(LayerNormParamGradientOp{task});
    RunOp(LayerNormGradientOp{task});
  });
}

BlobSpec BatchNormBuffer(const BlobSpec& x) {
  return At(__func__, [&] { return BufferFor(BatchNormParts(x)); });
}

void BatchNorm(const Blob& x, const BatchNormParams& params, const StepInfo* step,
               const Blob& buffer, const Blob& y) {
  At(__func__, [&] {
    BatchNormTask task = BatchNormTaskOf(x, params, step, buffer);
    ExpectLike("y", task.y = y, x);
    ExpectAligned("y", y);
    RunOp(BatchNormOp{task});
  });
}

void BatchNormGradient(const Blob& x, const BatchNormParams& params, const StepInfo* step,
                       const Blob& buffer, const Blob& dy, const Gradients& gradients) {
  At(__func__, [&] {
    BatchNormTask task = BatchNormTaskOf(x, params, step, buffer);
    ExpectLike("dy", task.dy = dy, x);
    ExpectLike("x's gradient", task.dx = gradients.x, x);
    ExpectLike("the weight's gradient", task.weight_grad = gradients.weight, params.weight);
    ExpectLike("the bias's gradient", task.bias_grad = gradients.bias, params.weight);
    ExpectAligned("dy", dy);
    ExpectAligned("x's gradient", gradients.x);
    RunOp(BatchNormGradientOp{task});
  });
}

Shape ConvolutionShape(const Shape& x, const Shape& weight, const ConvolutionOptions& options) {
  return At(__func__, [&] { return GeometryOf(x, weight, options).output_shape(); });
}

BlobSpec ConvolutionBuffer(const BlobSpec& x, const Shape& weight,
                           const ConvolutionOptions& options, const Device& device) {
  return At(__func__, [&] {
    return BufferFor(ConvolutionParts(GeometryOf(x.shape, weight, options), x.dtype, device));
  });
}

void Convolution(const Blob& x, const Blob& weight, const Blob& bias,
                 const ConvolutionOptions& options, const Blob& buffer, const Blob& y) {
  At(__func__, [&] {
    ExpectFloating(x);
    const ConvolutionGeometry geometry = GeometryOf(x.shape(), weight.shape(), options);
    const std::vector<Blob> parts =
        CutUp(buffer, ConvolutionParts(geometry, x.dtype(), x.device()), x);
    ExpectShape("the weight", weight, weight.shape(), x);
    if (!bias.empty()) ExpectShape("the bias", bias, {geometry.filters}, x);
    ExpectShape("y", y, geometry.output_shape(), x);
    RunOp(ConvolutionOp{geometry, GemmMath::From(options.math), x, weight, bias, parts[0], parts[1],
                        y});
  });
}

void ConvolutionGradient(const Blob& x, const Blob& weight, const ConvolutionOptions& options,
                         const Blob& buffer, const Blob& dy, const Gradients& gradients) {
  At(__func__, [&] {
    ExpectFloating(x);
    const ConvolutionGeometry geometry = GeometryOf(x.shape(), weight.shape(), options);
    const std::vector<Blob> parts =
        CutUp(buffer, ConvolutionParts(geometry, x.dtype(), x.device()), x);
    ExpectShape("the weight", weight, weight.shape(), x);
    ExpectShape("dy", dy, geometry.output_shape(), x);
    if (!gradients.x.empty()) ExpectLike("x's gradient", gradients.x, x);
    if (!gradients.weight.empty())
      ExpectMaster("the weight's gradient", gradients.weight, weight.shape(), x);
    if (!gradients.bias.empty())
      ExpectMaster("the bias's gradient", gradients.bias, {geometry.filters}, x);
    RunOp(ConvolutionGradientOp{geometry, GemmMath::From(options.math), x, weight, parts[0],
                                parts[1], parts[2], dy, gradients.x, gradients.weight,
                                gradients.bias});
  });
}

}  // namespace lamina::ops

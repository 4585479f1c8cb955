#include "backends/cudnn/convolution_engines.h"

#include <cmath>
#include <map>
#include <mutex>
#include <tuple>

#include "runtime/gpu_device.h"
#include "runtime/timing.h"

namespace lamina::cuda {
namespace {

// Each of the three operations has a tensor like the source, one like the weight and one like the
// output.
struct Operation {
  cudnnBackendDescriptorType_t type;
  Descriptor::Name convolution, x, w, y, alpha, beta;
};

constexpr Operation kForward{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
constexpr Operation kToSource{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
constexpr Operation kToWeight{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                              CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};

enum Buffer { kPackedWeight, kWorkspace, kPackedGradient };

// cuDNN's tensor-core kernels take a group's channels 128 bytes at a time. On other groups they
// take several times as long as on wider ones that are mostly zeros. Returns how many to make into
// one.
int64_t GroupsToMerge(const ConvolutionGeometry& g, DType dtype) {
  const int64_t run = 128 / SizeOf(dtype);
  for (int64_t count = 1; count <= g.groups && count * g.group_channels() <= 4 * run; ++count) {
    const bool suits = count * g.group_channels() % run == 0 && count * g.group_filters() % 8 == 0;
    if (g.groups % count == 0 && (suits || count == g.groups)) return count;
  }
  return 1;
}

void Run(const Engine& engine, const Blob& x, const Blob& w, const Blob& y, const Blob& workspace) {
  engine.Run({{kX, x.raw()}, {kW, w.raw()}, {kY, y.raw()}}, workspace);
}

}  // namespace

ConvolutionEngines::ConvolutionEngines(const ConvolutionGeometry& geometry,
                                       const ConvolutionProto& conf, const SetupContext& net)
    : geometry_(geometry),
      device_(&net.device()),
      dtype_(net.dtype()),
      autotunes_(net.allows_autotuning()),
      options_{.tensor_cores = (net.allows_tf32() && SpecOf(*device_).has_tf32_and_bf16()) ||
                               !IsFullPrecision(dtype_),
               .most_bytes = int64_t{conf.workspace_byte_limit()} << 20} {
  if (options_.tensor_cores && dtype_ != DType::kFloat64) merged_ = GroupsToMerge(geometry, dtype_);
  options_.prefers_tensor_cores = Merged().groups == 1 || merged_ > 1;
}

std::optional<ConvolutionEngines> ConvolutionEngines::Setup(const ConvolutionGeometry& geometry,
                                                            const ConvolutionProto& conf,
                                                            bool transposed, SetupContext& net) {
  const Window& window = geometry.window;
  ConvolutionEngines own(geometry, conf, net);
  const Shape weight = own.Merged().weight_shape();
  if (std::max({window.In(window.images, 0, 0), weight.size(), geometry.output_shape().size()}) >
      kMostElements)
    return std::nullopt;
  const bool trains = net.phase() == Phase::kTrain;
  const auto find = [&](Role role, std::optional<Engine>& engine, bool needed) {
    if (needed) engine = own.Find(role);
    return engine || !needed;
  };
  if (!find(Role::kForward, own.forward_, trains || !transposed) ||
      !find(Role::kToSource, own.to_source_, trains || transposed) ||
      !find(Role::kToWeight, own.to_weight_, trains))
    return std::nullopt;
  own.workspace_bytes_ = WorkspaceBytes({own.forward_, own.to_source_, own.to_weight_});
  net.AddSaved({own.packs() ? weight : Shape{0}, net.dtype()});
  AddWorkspace(net, {own.forward_, own.to_source_, own.to_weight_});
  if (trains) net.AddScratch({weight, net.dtype()});
  net.Declare(Trait::kSeparableGradient);
  return own;
}

void ConvolutionEngines::PackWeight(const Pass& pass) const {
  if (merged_ > 1)
    return RunOp(
        PaddedFiltersOp{geometry_, true, pass.param(0), pass.buffer(kPackedWeight), merged_});
  if (packs()) PackFilters(geometry_, pass.param(0), pass.buffer(kPackedWeight));
}

const Blob& ConvolutionEngines::Weight(const Pass& pass) const {
  return packs() ? pass.buffer(kPackedWeight) : pass.param(0);
}

void ConvolutionEngines::Forward(const Pass& pass, const Blob& x, const Blob& y) const {
  Run(forward_.value(), x, Weight(pass), y, pass.buffer(kWorkspace));
}

void ConvolutionEngines::ToSource(const Pass& pass, const Blob& dy, const Blob& dx) const {
  Run(to_source_.value(), dx, Weight(pass), dy, pass.buffer(kWorkspace));
}

void ConvolutionEngines::ToWeight(const Pass& pass, const Blob& x, const Blob& dy) const {
  const Blob& gradient = pass.param_grad(0);
  const bool in_place = !packs() && gradient.dtype() == dtype_;
  const Blob& packed = in_place ? gradient : pass.buffer(kPackedGradient);
  Run(to_weight_.value(), x, packed, dy, pass.buffer(kWorkspace));
  if (merged_ > 1) return RunOp(PaddedFiltersOp{geometry_, false, gradient, packed, merged_});
  if (!in_place) UnpackFilters(geometry_, packed, gradient);
}

bool ConvolutionEngines::Accumulate() {
  std::optional<Engine> adding = Find(Role::kToSource, true);
  if (!adding || adding->workspace_bytes() > workspace_bytes_) return false;
  to_source_ = std::move(adding);
  return true;
}

// The results are cached, because nets repeat their shapes and a search takes milliseconds.
std::optional<Engine> ConvolutionEngines::Find(Role role, bool adds) const {
  const std::tuple key(device_, role, adds, dtype_, geometry_.window, geometry_.filters,
                       geometry_.groups, options_.tensor_cores, options_.most_bytes, autotunes_);
  static std::mutex mutex;
  // Never destroyed, because cuDNN may shut down before destructors run.
  static auto& known = *new std::map<std::remove_const_t<decltype(key)>, std::optional<Engine>>;
  const std::lock_guard lock(mutex);
  if (!known.contains(key)) {
    Engine::Options options = options_;
    options.thorough = Merged().groups > 1 && role != Role::kForward;
    known.emplace(key, autotunes_ ? Fastest(role, adds)
                                  : Engine::Find(*device_, Describe(role, adds), options));
  }
  return known.at(key);
}

std::optional<Engine> ConvolutionEngines::Fastest(Role role, bool adds) const {
  const Window& window = geometry_.window;
  const Blob x({window.In(window.images, 0, 0)}, dtype_, *device_);
  const Blob w(Merged().weight_shape(), dtype_, *device_);
  const Blob y(geometry_.output_shape(), dtype_, *device_);
  std::optional<Engine> fastest;
  double least = HUGE_VAL;
  Engine::Options options = options_;
  for (const bool thorough : {false, true}) {
    options.thorough = thorough;
    for (const Engine& engine :
         Engine::Ranked(*device_, Describe(role, adds), options, thorough ? 4 : 14)) {
      const Blob workspace({WorkspaceBytes({engine})}, DType::kUInt8, *device_);
      const double time = TimeBriefly(*device_, [&] { Run(engine, x, w, y, workspace); });
      if (time < least) fastest = engine;
      least = std::min(least, time);
    }
  }
  return fastest;
}

Descriptor ConvolutionEngines::Describe(Role role, bool adds) const {
  const Operation& operation = role == Role::kForward    ? kForward
                               : role == Role::kToSource ? kToSource
                                                         : kToWeight;
  const auto& [images, channels, y, x] = geometry_.window;
  Descriptor convolution(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  convolution
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CudnnType(MasterType(dtype_)))
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {y.pad, x.pad})
      .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {y.pad, x.pad})
      .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {y.dilation, x.dilation})
      .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {y.stride, x.stride})
      .Finalize();
  const auto scalar = dtype_ == DType::kFloat64 ? CUDNN_TYPE_DOUBLE : CUDNN_TYPE_FLOAT;
  return Descriptor(operation.type)
      .Set(operation.convolution, convolution)
      .Set(operation.x, Tensor(kX, dtype_, {images, channels, y.in, x.in}))
      .Set(operation.w,
           Tensor(kW, dtype_, {geometry_.filters, Merged().group_channels(), y.kernel, x.kernel}))
      .Set(operation.y, Tensor(kY, dtype_, {images, geometry_.filters, y.out, x.out}))
      .SetAll(operation.alpha, scalar, 1, Scalar(dtype_, true))
      .SetAll(operation.beta, scalar, 1, Scalar(dtype_, adds));
}

}  // namespace lamina::cuda

#include "layers/neuron/convolution.h"

#include <map>
#include <mutex>
#include <tuple>

#include "backends/cudnn/graph.h"
#include "lamina/job.pb.h"
#include "layers/fusion.h"
#include "runtime/gpu_device.h"
#include "runtime/module.h"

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

class CudnnConvLayer : public ConvolutionLayer, public AccumulatingLayer {
 public:
  bool AddSourceGradient(bool in_place) override {
    if (!forward_ || !in_place) return false;
    std::optional<Engine> adding = Find(kToSource, true);
    if (!adding || adding->workspace_bytes() > workspace_bytes_) return false;
    to_source_ = std::move(adding);
    return true;
  }

  void ComputeFeature(Phase phase, const Pass& pass) override {
    if (!forward_) return ConvolutionLayer::ComputeFeature(phase, pass);
    PackFilters(geometry(), pass.param(0), pass.buffer(kPackedWeight));
    Run(*forward_, pass, pass.source(0), pass.buffer(kPackedWeight), pass.output(0));
    AddBias(pass);
  }

  void ComputeGradient(const Pass& pass) override {
    if (!forward_) return ConvolutionLayer::ComputeGradient(pass);
    const Blob& dy = pass.output_grad(0);
    ComputeBiasGradient(pass);
    if (pass.wants_param_grad(0)) {
      Run(*to_weight_, pass, pass.source(0), pass.buffer(kPackedGradient), dy);
      UnpackFilters(geometry(), pass.buffer(kPackedGradient), pass.param_grad(0));
    }
    if (pass.wants_source_grad(0))
      Run(*to_source_, pass, pass.source_grad(0), pass.buffer(kPackedWeight), dy);
  }

 private:
  enum Buffer { kPackedWeight, kWorkspace, kPackedGradient };

  void Prepare(const LayerProto& conf, SetupContext& net) override {
    // With one channel, cuDNN's deterministic weight gradient takes several times as long as a
    // GEMM.
    if (window_.channels == 1 && conf.type() != kCudnnConv) {
      ConvolutionLayer::Prepare(conf, net);
      return net.AddNote("by Lamina's own kernels");
    }
    const int64_t largest = std::max({net.source(0).shape.size(), weight_shape().size(),
                                      window_.images * window_.out_pixels() * filters_});
    const bool trains = net.phase() == Phase::kTrain;
    device_ = &net.device();
    dtype_ = net.dtype();
    options_ = {.tensor_cores = (net.allows_tf32() && SpecOf(*device_).has_tf32_and_bf16()) ||
                                !IsFullPrecision(dtype_),
                .most_bytes = int64_t{conf.convolution_conf().workspace_byte_limit()} << 20,
                .prefers_tensor_cores = groups_ == 1};
    if (largest <= kMostElements) forward_ = Find(kForward);
    if (forward_ && trains) {
      to_source_ = Find(kToSource);
      to_weight_ = Find(kToWeight);
      if (!to_source_ || !to_weight_) forward_.reset();
    }
    if (!forward_) {
      ConvolutionLayer::Prepare(conf, net);
      return WarnOfNoEngine(net);
    }
    net.AddSaved({weight_shape(), net.dtype()});
    AddWorkspace(net, {forward_, to_source_, to_weight_});
    workspace_bytes_ = WorkspaceBytes({forward_, to_source_, to_weight_});
    net.Declare(Trait::kSeparableGradient);
    if (trains) net.AddScratch({weight_shape(), net.dtype()});
  }

  // The results are cached, because nets repeat their shapes and a search takes milliseconds.
  std::optional<Engine> Find(const Operation& operation, bool adds = false) const {
    const std::tuple key(device_, operation.type, adds, dtype_, window_, filters_, groups_,
                         options_.tensor_cores, options_.most_bytes);
    static std::mutex mutex;
    // Never destroyed, because cuDNN may shut down before destructors run.
    static auto& known = *new std::map<std::remove_const_t<decltype(key)>, std::optional<Engine>>;
    const std::lock_guard lock(mutex);
    if (!known.contains(key))
      known.emplace(key, Engine::Find(*device_, Describe(operation, adds), options_));
    return known.at(key);
  }

  Descriptor Describe(const Operation& operation, bool adds) const {
    const auto& [images, channels, y, x] = window_;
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
        .Set(operation.w, Tensor(kW, dtype_, {filters_, group_channels(), y.kernel, x.kernel}))
        .Set(operation.y, Tensor(kY, dtype_, {images, filters_, y.out, x.out}))
        .SetAll(operation.alpha, scalar, 1, Scalar(dtype_, true))
        .SetAll(operation.beta, scalar, 1, Scalar(dtype_, adds));
  }

  static void Run(const Engine& engine, const Pass& pass, const Blob& x, const Blob& w,
                  const Blob& y) {
    engine.Run({{kX, x.raw()}, {kW, w.raw()}, {kY, y.raw()}}, pass.buffer(kWorkspace));
  }

  Device* device_ = nullptr;
  DType dtype_ = DType::kFloat32;
  Engine::Options options_;
  int64_t workspace_bytes_ = 0;
  std::optional<Engine> forward_, to_source_, to_weight_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudnnConvLayer>(LibraryVariant("kConvolution"), {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

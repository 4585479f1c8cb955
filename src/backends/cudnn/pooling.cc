#include "layers/neuron/pooling.h"

#include "backends/cudnn/graph.h"
#include "runtime/module.h"

namespace lamina::cuda {
namespace {

// Both operations have a tensor like the source and one like the output. In training, max pooling
// also has the argmax indices: each maximum's position in its window, as a signed byte.

constexpr int64_t kMostTaps = 128;

// The padding after the last pixel. It is larger than the padding before the first pixel if the
// last window reaches past the padded image.
int64_t EndPadding(const Slide& slide) {
  return std::max(slide.pad, slide.Pixel(slide.out - 1, slide.kernel) - slide.in);
}

class CudnnPoolLayer : public PoolingLayer {
 public:
  void ComputeFeature(Phase phase, const Pass& pass) override {
    if (!forward_) return PoolingLayer::ComputeFeature(phase, pass);
    Run(*forward_, pass, pass.source(0), pass.output(0));
  }

  void ComputeGradient(const Pass& pass) override {
    if (!forward_) return PoolingLayer::ComputeGradient(pass);
    Run(*backward_, pass, pass.source_grad(0), pass.output_grad(0));
  }

 private:
  enum Buffer { kWorkspace, kSavedArgmax };

  void Run(const Engine& engine, const Pass& pass, const Blob& x, const Blob& y) const {
    if (!remembers_) return engine.Run({{kX, x.raw()}, {kY, y.raw()}}, pass.buffer(kWorkspace));
    engine.Run({{kX, x.raw()}, {kY, y.raw()}, {kArgmax, pass.buffer(kSavedArgmax).raw()}},
               pass.buffer(kWorkspace));
  }

  void Prepare(SetupContext& net, const Shape& output) override {
    const auto& [images, channels, y, x] = task_.window;
    // cuDNN's average would also count the part of a window that reaches past the padding.
    const bool hangs = task_.count_padding && (EndPadding(y) > y.pad || EndPadding(x) > x.pad);
    // cuDNN 9.14 accepts an average in bf16, and then gives wrong numbers.
    const bool differs = task_.average && (hangs || net.dtype() == DType::kBFloat16);
    const bool trains = net.phase() == Phase::kTrain;
    remembers_ = trains && !task_.average;
    const bool fits = std::max(net.source(0).shape.size(), output.size()) <= kMostElements &&
                      (!remembers_ || task_.window.taps() <= kMostTaps);
    if (!differs && fits) FindEngines(net);
    if (trains && !backward_) forward_.reset();
    if (!forward_) {
      WarnOfNoEngine(net);
      return PoolingLayer::Prepare(net, output);
    }
    AddWorkspace(net, {forward_, backward_});
    if (remembers_) net.AddSaved({output, DType::kUInt8});
    net.GradientReads(Reads::kNothing);
  }

  void FindEngines(const SetupContext& net) {
    const auto& [images, channels, y, x] = task_.window;
    const auto average = task_.count_padding ? CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING
                                             : CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING;
    Descriptor pooling(CUDNN_BACKEND_RESAMPLE_DESCRIPTOR);
    pooling
        .Set(CUDNN_ATTR_RESAMPLE_MODE, CUDNN_TYPE_RESAMPLE_MODE,
             task_.average ? average : CUDNN_RESAMPLE_MAXPOOL)
        .Set(CUDNN_ATTR_RESAMPLE_COMP_TYPE, CUDNN_TYPE_DATA_TYPE,
             CudnnType(MasterType(net.dtype())))
        .Set(CUDNN_ATTR_RESAMPLE_PADDING_MODE, CUDNN_TYPE_PADDING_MODE,
             task_.average ? CUDNN_ZERO_PAD : CUDNN_NEG_INF_PAD)
        .Set(CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, {2})
        .Set(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, {y.kernel, x.kernel})
        .Set(CUDNN_ATTR_RESAMPLE_STRIDES, {y.stride, x.stride})
        .Set(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, {y.pad, x.pad})
        .Set(CUDNN_ATTR_RESAMPLE_POST_PADDINGS, {EndPadding(y), EndPadding(x)});
    if (!pooling.TryFinalize()) return;
    const Descriptor in = Tensor(kX, net.dtype(), {images, channels, y.in, x.in});
    const Descriptor out = Tensor(kY, net.dtype(), {images, channels, y.out, x.out});
    Descriptor forward(CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR);
    forward.Set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC, pooling)
        .Set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC, in)
        .Set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC, out);
    Descriptor backward(CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR);
    backward.Set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DESC, pooling)
        .Set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC, in)
        .Set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC, out);
    // cuDNN 9.14 and 9.19 crash when they are asked for a maximum's gradient from x and y.
    if (remembers_) {
      const Descriptor argmax = Tensor(kArgmax, CUDNN_DATA_INT8, {images, channels, y.out, x.out});
      forward.Set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_IDXDESC, argmax);
      backward.Set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_IDXDESC, argmax);
    }
    forward_ = Engine::Find(net.device(), forward, {.is_exact = true});
    if (forward_ && net.phase() == Phase::kTrain)
      backward_ = Engine::Find(net.device(), backward, {.is_exact = true});
  }

  bool remembers_ = false;
  std::optional<Engine> forward_, backward_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudnnPoolLayer>(LibraryVariant("kCudnnPool"), {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

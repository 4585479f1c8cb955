#include "layers/neuron/pooling.h"

#include "core/module.h"
#include "cuda/cudnn/graph.h"

namespace lamina::cuda {
namespace {

enum Id { kX, kY, kDx, kDy };

// The padding after the last pixel, which is more than that before the first where a window hangs
// over.
int64_t EndPadding(const Slide& slide) {
  return std::max(slide.pad, slide.Pixel(slide.out - 1, slide.kernel) - slide.in);
}

class CudnnPoolLayer : public PoolingLayer {
 public:
  void ComputeFeature(Phase phase, const Pass& pass) override {
    if (!forward_) return PoolingLayer::ComputeFeature(phase, pass);
    forward_->Run({{kX, pass.source(0).raw()}, {kY, pass.output(0).raw()}},
                  pass.buffer(kWorkspace));
  }

  void ComputeGradient(const Pass& pass) override {
    if (!forward_) return PoolingLayer::ComputeGradient(pass);
    if (!backward_) {
      const ImageKernels& own = KernelsOf<ImageKernels>(pass.device());
      if (!task_.average)
        own.Pool(task_, pass.source(0), pass.buffer(kMaxima), pass.buffer(kWinners));
      return own.PoolGradient(task_, pass.output_grad(0), pass.buffer(kWinners),
                              pass.source_grad(0));
    }
    backward_->Run({{kX, pass.source(0).raw()},
                    {kY, pass.output(0).raw()},
                    {kDx, pass.source_grad(0).raw()},
                    {kDy, pass.output_grad(0).raw()}},
                   pass.buffer(kWorkspace));
  }

 private:
  enum Buffer { kWorkspace, kWinners, kMaxima };

  void Prepare(SetupContext& net, const Shape& output) override {
    const auto& [images, channels, y, x] = task_.window;
    // cuDNN would count what hangs over the padding too.
    const bool differs =
        task_.average && task_.count_padding && (EndPadding(y) > y.pad || EndPadding(x) > x.pad);
    if (!differs && std::max(net.source(0).shape.size(), output.size()) <= kMostElements)
      FindEngines(net);
    if (!forward_) {
      WarnOfNoEngine(net);
      return PoolingLayer::Prepare(net, output);
    }
    AddWorkspace(net, {forward_, backward_});
    // Our gradient stands in, which sends a maximum's to the first of equals on every device.
    if (backward_ || net.phase() != Phase::kTrain) return;
    net.AddScratch({output, DType::kInt32});
    net.AddScratch({output, net.dtype()});
  }

  void FindEngines(const SetupContext& net) {
    const auto& [images, channels, y, x] = task_.window;
    const auto average = task_.count_padding ? CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING
                                             : CUDNN_RESAMPLE_AVGPOOL_EXCLUDE_PADDING;
    Descriptor pooling(CUDNN_BACKEND_RESAMPLE_DESCRIPTOR);
    pooling
        .Set(CUDNN_ATTR_RESAMPLE_MODE, CUDNN_TYPE_RESAMPLE_MODE,
             task_.average ? average : CUDNN_RESAMPLE_MAXPOOL)
        .Set(CUDNN_ATTR_RESAMPLE_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CudnnType(RealType(net.dtype())))
        .Set(CUDNN_ATTR_RESAMPLE_PADDING_MODE, CUDNN_TYPE_PADDING_MODE,
             task_.average ? CUDNN_ZERO_PAD : CUDNN_NEG_INF_PAD)
        .Set(CUDNN_ATTR_RESAMPLE_SPATIAL_DIMS, {2})
        .Set(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS, {y.kernel, x.kernel})
        .Set(CUDNN_ATTR_RESAMPLE_STRIDES, {y.stride, x.stride})
        .Set(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS, {y.pad, x.pad})
        .Set(CUDNN_ATTR_RESAMPLE_POST_PADDINGS, {EndPadding(y), EndPadding(x)});
    if (!pooling.TryFinalize()) return;
    const Dims in{images, channels, y.in, x.in};
    const Dims out{images, channels, y.out, x.out};
    forward_ = Engine::Find(
        net.device(),
        Descriptor(CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR)
            .Set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC, pooling)
            .Set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC, Tensor(kX, net.dtype(), in))
            .Set(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC, Tensor(kY, net.dtype(), out)),
        {.is_exact = !task_.average});
    // cuDNN 9.14 and 9.19 crash when they are asked for a maximum's gradient from x and y.
    if (!forward_ || !task_.average || net.phase() != Phase::kTrain) return;
    backward_ = Engine::Find(
        net.device(),
        Descriptor(CUDNN_BACKEND_OPERATION_RESAMPLE_BWD_DESCRIPTOR)
            .Set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DESC, pooling)
            .Set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_XDESC, Tensor(kX, net.dtype(), in))
            .Set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_YDESC, Tensor(kY, net.dtype(), out))
            .Set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DXDESC, Tensor(kDx, net.dtype(), in))
            .Set(CUDNN_ATTR_OPERATION_RESAMPLE_BWD_DYDESC, Tensor(kDy, net.dtype(), out)),
        {});
  }

  std::optional<Engine> forward_, backward_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudnnPoolLayer>(LibraryVariant("kCudnnPool"), {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

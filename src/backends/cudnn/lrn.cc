#include "layers/neuron/lrn.h"

#include "backends/cudnn/handle.h"
#include "runtime/module.h"

namespace lamina::cuda {
namespace {

class CudnnLRNLayer : public LrnLayer {
 public:
  // cuDNN's LRN has no bf16.
  bool Supports(DType dtype) const override {
    return IsFullPrecision(dtype) || dtype == DType::kFloat16;
  }

  void Setup(const LayerProto& conf, SetupContext& net) override {
    LrnLayer::Setup(conf, net);
    const Shape& x = net.source(0).shape;
    // With a window of even size, cuDNN puts the extra channel on the other side than PyTorch does.
    const bool suits = task_.size % 2 == 1 && task_.size <= CUDNN_LRN_MAX_N &&
                       task_.k >= CUDNN_LRN_MIN_K && task_.beta >= CUDNN_LRN_MIN_BETA &&
                       x.size() <= kMostElements;
    if (!suits) return WarnOfNoEngine(net);
    cudnnLRNDescriptor_t made = nullptr;
    Check(cudnnCreateLRNDescriptor(&made), "cudnnCreateLRNDescriptor");
    lrn_.reset(made);
    Check(cudnnSetLRNDescriptor(made, task_.size, task_.alpha, task_.beta, task_.k),
          "cudnnSetLRNDescriptor");
    tensor_ = DescribeTensor(net.dtype(), x[0], x[1], x.Count(2, x.rank()), 1, CUDNN_TENSOR_NHWC);
    net.GradientReads(Reads::kSourcesAndOutputs);
  }

  void ComputeFeature(Phase phase, const Pass& pass) override {
    if (!lrn_) return LrnLayer::ComputeFeature(phase, pass);
    const Blob& x = pass.source(0);
    Check(cudnnLRNCrossChannelForward(CudnnOf(pass.device()), lrn_.get(),
                                      CUDNN_LRN_CROSS_CHANNEL_DIM1, Scalar(x.dtype(), true),
                                      tensor_.get(), x.raw(), Scalar(x.dtype(), false),
                                      tensor_.get(), pass.output(0).raw()),
          "cudnnLRNCrossChannelForward");
  }

  void ComputeGradient(const Pass& pass) override {
    if (!lrn_) return LrnLayer::ComputeGradient(pass);
    const Blob& x = pass.source(0);
    Check(cudnnLRNCrossChannelBackward(
              CudnnOf(pass.device()), lrn_.get(), CUDNN_LRN_CROSS_CHANNEL_DIM1,
              Scalar(x.dtype(), true), tensor_.get(), pass.output(0).raw(), tensor_.get(),
              pass.output_grad(0).raw(), tensor_.get(), x.raw(), Scalar(x.dtype(), false),
              tensor_.get(), pass.source_grad(0).raw()),
          "cudnnLRNCrossChannelBackward");
  }

 private:
  Owned<cudnnLRNDescriptor_t, cudnnDestroyLRNDescriptor> lrn_;
  TensorDescriptor tensor_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudnnLRNLayer>(LibraryVariant("kCudnnLRN"), {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

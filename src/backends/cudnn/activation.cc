#include "layers/neuron/activation.h"

#include <map>

#include "backends/cudnn/graph.h"
#include "runtime/dispatch.h"
#include "runtime/module.h"

namespace lamina::cuda {
namespace {

class CudnnActivationLayer : public ActivationLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    ActivationLayer::Setup(conf, net);
    using Kind = Activation::Kind;
    const std::map<Kind, std::pair<cudnnPointwiseMode_t, cudnnPointwiseMode_t>> modes{
        {Kind::kRelu, {CUDNN_POINTWISE_RELU_FWD, CUDNN_POINTWISE_RELU_BWD}},
        {Kind::kSigmoid, {CUDNN_POINTWISE_SIGMOID_FWD, CUDNN_POINTWISE_SIGMOID_BWD}},
        {Kind::kTanh, {CUDNN_POINTWISE_TANH_FWD, CUDNN_POINTWISE_TANH_BWD}}};
    const auto found = modes.find(activation().kind);
    // cuDNN's pointwise engines compute in fp32.
    if (found != modes.end() && net.dtype() != DType::kFloat64 &&
        net.source(0).shape.size() <= kMostElements) {
      FindEngines(net, found->second.first, found->second.second);
    }
    if (!forward_) return WarnOfNoEngine(net);
    AddWorkspace(net, {forward_, backward_});
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase phase, const Pass& pass) override {
    if (!forward_) return ActivationLayer::ComputeFeature(phase, pass);
    forward_->Run({{kX, pass.source(0).raw()}, {kY, pass.output(0).raw()}}, pass.buffer(0));
  }

  void ComputeGradient(const Pass& pass) override {
    if (!forward_) return ActivationLayer::ComputeGradient(pass);
    backward_->Run({{kX, pass.source(0).raw()},
                    {kDy, pass.output_grad(0).raw()},
                    {kY, pass.source_grad(0).raw()}},
                   pass.buffer(0));
  }

 private:
  void FindEngines(const SetupContext& net, cudnnPointwiseMode_t forward,
                   cudnnPointwiseMode_t backward) {
    const Shape& x = net.source(0).shape;
    const auto tensor = [&](TensorId id) {
      return Tensor(id, net.dtype(), {x[0], x.row_size(), 1, 1});
    };
    const auto operation = [&](cudnnPointwiseMode_t mode) {
      return Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
               Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                   .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                   .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                   .Finalize())
          .Set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, tensor(kX));
    };
    const Engine::Options options{
        .tensor_cores = true};  // Its engines carry this mark, although they run no GEMM.
    forward_ = Engine::Find(
        net.device(), operation(forward).Set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, tensor(kY)),
        options);
    if (!forward_ || net.phase() != Phase::kTrain) return;
    backward_ = Engine::Find(net.device(),
                             operation(backward)
                                 .Set(CUDNN_ATTR_OPERATION_POINTWISE_DYDESC, tensor(kDy))
                                 .Set(CUDNN_ATTR_OPERATION_POINTWISE_DXDESC, tensor(kY)),
                             options);
    if (!backward_) forward_.reset();
  }

  std::optional<Engine> forward_, backward_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudnnActivationLayer>(LibraryVariant("kCudnnActivation"),
                                     {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

// On a GPU, a batch norm becomes one layer with the ReLU and the max pooling that follow it. See
// kernels/norm_and_pool.h.
#include "backends/cuda/kernels/norm_and_pool.h"

#include "layers/neuron/activation.h"
#include "layers/neuron/batch_norm.h"
#include "layers/neuron/pooling.h"

namespace lamina::cuda {
namespace {

class NormAndPoolLayer : public BatchNormLayer {
 public:
  NormAndPoolLayer(const PoolingTask& pooling, Shape output)
      : pooling_(pooling), output_(std::move(output)) {}

  bool Supports(DType dtype) const override { return dtype != DType::kFloat64; }

  void Setup(const LayerProto& conf, SetupContext& net) override {
    BatchNormLayer::Setup(conf, net);
    const Shape kept = net.phase() == Phase::kTrain ? output_ : Shape{0};
    chosen_ = net.AddSaved({kept, net.dtype()});
    argmax_ = net.AddSaved({kept, DType::kUInt8});
  }

  void ComputeFeature(Phase, const Pass& pass) override { With(TaskOf(pass, false), pass).Run(); }
  void ComputeGradient(const Pass& pass) override { With(TaskOf(pass, true), pass).RunGradient(); }
  void RecomputeOutput(const Pass& pass) const override {
    BatchNormTask norm = TaskOf(pass, false);
    norm.sums = false;
    With(norm, pass).Run();
  }

 private:
  Shape OutputShape(const Shape&) const override { return output_; }
  NormAndPool With(const BatchNormTask& norm, const Pass& pass) const {
    return {norm, pooling_, pass.buffer(chosen_), pass.buffer(argmax_)};
  }

  PoolingTask pooling_;
  Shape output_;
  int chosen_ = 0, argmax_ = 0;
};

class NormAndPoolFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    if (chain.At<BatchNormLayer>(0) == nullptr || !chain.whole_batch) return {};
    const auto* activation = chain.At<ActivationLayer>(1);
    const bool relu =
        activation != nullptr && activation->activation().kind == Activation::Kind::kRelu;
    const int last = relu ? 2 : 1;
    const auto* pooling = chain.At<PoolingLayer>(last);
    if (pooling == nullptr || pooling->task().average) return {};
    const Window& window = pooling->task().window;
    // The scratch of the sums is sized for x, and so must do for y.
    if (chain.entries[0].output.rank() != pooling->dimensions() + 2 ||
        window.taps() > UINT8_MAX + 1 || window.out_pixels() > window.in_pixels() ||
        !window.FitsIn32Bits(window.channels))
      return {};
    auto fused = std::make_unique<NormAndPoolLayer>(pooling->task(), chain.entries[last].output);
    fused->Absorb(false, {relu ? NormActivation::Kind::kRelu : NormActivation::Kind::kNone});
    return {last + 1, std::move(fused)};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<NormAndPoolFusion>(kNormAndPoolFusion, {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

#include "layers/neuron/inner_product.h"

#include <optional>

#include "backends/cuda/gemm.h"
#include "backends/cuda/kernels/kernels.h"
#include "runtime/step_record.h"

namespace lamina::cuda {
namespace {

// Each product finds its algorithm when it first runs, which is before any capture.
class CudaInnerProductLayer : public InnerProductLayer {
 public:
  bool Supports(DType dtype) const override { return IsFloating(dtype); }

  void Setup(const LayerProto& conf, SetupContext& net) override {
    InnerProductLayer::Setup(conf, net);
    tf32_ = net.allows_tf32();
    DeclarationOf(net).parts_gradient = !activates();
    // cuBLASLt does not promise that its ReLU passes a NaN on, which a prediction must.
    relu_in_gemm_ = activation_.kind == Activation::Kind::kRelu && net.phase() == Phase::kTrain;
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    const Blob& y = pass.output(0);
    if (!output_) PlanOutput(pass);
    output_->Run(pass.source(0), pass.param(0), y);
    if (has_bias_ && !bias_in_gemm_) {
      AddBiasAndActivate(activation_, pass.param(1), y);
    } else if (activates() && !relu_in_gemm_) {
      Activate(activation_, y, y);
    }
  }

  void ComputeGradient(const Pass& pass) override {
    const Blob& dy = pass.output_grad(0);
    if (has_bias_ && pass.wants_param_grad(1)) {
      ActivationAndBiasGradient(activation_, activates() ? pass.output(0) : dy, dy, dz(pass),
                                pass.param_grad(1));
    } else if (activates()) {
      ActivationGradient(activation_, pass.output(0), dy, dz(pass));
    }
    if (pass.wants_source_grad(0)) {
      if (!source_) source_ = CublasGemm::Make(pass.device(), source_gemm_, dy.dtype(), {tf32_});
      source_->Run(dz(pass), pass.param(0), pass.source_grad(0));
    }
    if (pass.wants_param_grad(0)) ComputeWeightGradient(pass);
  }

 private:
  // Some shapes have no algorithm with an epilogue.
  void PlanOutput(const Pass& pass) {
    const DType dtype = pass.output(0).dtype();
    bias_in_gemm_ = has_bias_ && (relu_in_gemm_ || !activates());
    output_ = CublasGemm::Find(pass.device(), output_gemm_, dtype,
                               {tf32_, bias_in_gemm_ ? &pass.param(1) : nullptr, relu_in_gemm_});
    if (output_) return;
    bias_in_gemm_ = relu_in_gemm_ = false;
    output_ = CublasGemm::Make(pass.device(), output_gemm_, dtype, {tf32_});
  }

  void ComputeWeightGradient(const Pass& pass) {
    const Blob& dw = pass.param_grad(0);
    if (!weight_) {
      weight_ =
          CublasGemm::Make(pass.device(), weight_gemm_, dz(pass).dtype(),
                           {.tf32 = tf32_, .scalars_on_device = fuses_sgd_, .master_result = true});
    }
    if (!fuses_sgd_) return weight_->Run(weight_left(pass), weight_right(pass), dw);
    const auto* step = static_cast<const StepRecord*>(pass.step());
    weight_->Run(weight_left(pass), weight_right(pass), dw, &step->minus_rate, &step->one);
  }

  bool tf32_ = false;
  bool bias_in_gemm_ = false;
  bool relu_in_gemm_ = false;
  std::optional<CublasGemm> output_, source_, weight_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  const About gpu{.device = DeviceKind::kGpu};
  registry.Add<CudaInnerProductLayer>("kInnerProduct", gpu);
  registry.Add<InnerProductActivationFusion<CudaInnerProductLayer>>("fuse_activation", gpu);
}

}  // namespace lamina::cuda

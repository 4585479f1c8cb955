#include "layers/loss/softmax_loss.h"

#include "cuda/kernels/kernels.h"
#include "layers/loss/nll_loss.h"

namespace lamina::cuda {
namespace {

class CudaSoftmaxLossLayer : public SoftmaxLossLayer {
  void Compute(const Pass& pass, const Wanted& wanted) override {
    ScoreClasses({.scores = &pass.source(0),
                  .labels = &pass.source(1),
                  .top_k = top_k_,
                  .scale = scale_,
                  .softmax = true,
                  .loss = wanted.metrics ? pass.metric(kLoss) : nullptr,
                  .accuracy = wanted.metrics ? pass.metric(kAccuracy) : nullptr,
                  .probabilities = wanted.probabilities,
                  .gradient = wanted.gradient},
                 pass.step());
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  const About gpu{.device = DeviceKind::kGpu};
  registry.Add<CudaSoftmaxLossLayer>("kSoftmaxLoss", gpu);
  registry.Add<SoftmaxLossFusion<CudaSoftmaxLossLayer>>("fuse_loss", gpu);
  registry.Add<LogSoftmaxLossFusion<CudaSoftmaxLossLayer>>("fuse_log_softmax", gpu);
}

}  // namespace lamina::cuda

#include "layers/loss/nll_loss.h"

#include "cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

class CudaNllLossLayer : public NllLossLayer {
 public:
  void ComputeFeature(Phase, const Pass& pass) override {
    ClassScoresTask task = TaskOf(pass);
    task.loss = pass.metric(kLoss);
    task.accuracy = pass.metric(kAccuracy);
    ScoreClasses(task, pass.step());
  }

  void ComputeGradient(const Pass& pass) override {
    ClassScoresTask task = TaskOf(pass);
    task.gradient = &pass.source_grad(0);
    ScoreClasses(task, pass.step());
  }

 private:
  ClassScoresTask TaskOf(const Pass& pass) const {
    return {.scores = &pass.source(0), .labels = &pass.source(1), .top_k = top_k_, .scale = scale_};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudaNllLossLayer>("kNLLLoss", {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

#include "layers/output/accuracy.h"

#include "cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

class CudaAccuracyLayer : public AccuracyLayer {
 public:
  void ComputeFeature(Phase, const Pass& pass) override {
    ScoreClasses({.scores = &pass.source(0),
                  .labels = &pass.source(1),
                  .top_k = top_k_,
                  .accuracy = pass.metric(0)},
                 pass.step());
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudaAccuracyLayer>("kAccuracy", {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

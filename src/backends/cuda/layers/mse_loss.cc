#include "layers/loss/mse_loss.h"

#include "backends/cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

class CudaMseLossLayer : public MseLossLayer {
 public:
  void ComputeFeature(Phase, const Pass& pass) override {
    SumSquaredError(pass.source(0), pass.source(1), scale_, pass.step(), pass.metric(kLoss),
                    pass.metric(kSquaredError));
  }

 private:
  void ScaledDifference(const Pass& pass, double factor, const Blob& into) override {
    cuda::ScaledDifference(pass.source(0), pass.source(1), factor, pass.step(), into);
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudaMseLossLayer>("kEuclideanLoss", {.device = DeviceKind::kGpu});
  registry.Add<CudaMseLossLayer>("kMSELoss", {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

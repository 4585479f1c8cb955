#include "layers/neuron/dropout.h"

#include "backends/cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

class CudaDropoutLayer : public DropoutLayer {
 public:
  bool Supports(DType dtype) const override { return IsFloating(dtype); }

 private:
  void Drop(const Pass& pass, const Blob& from, const Blob& to) override {
    cuda::Drop(random_, pass.step(), ratio_, from, to);
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudaDropoutLayer>("kDropout", {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

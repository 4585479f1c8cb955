#include "layers/input/store_input.h"

#include "backends/cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

class CudaStoreInputLayer : public StoreInputLayer {
 public:
  bool Supports(DType dtype) const override { return IsFloating(dtype); }

 private:
  void GatherRows(const Pass& pass) override {
    GatherTask task{order_, mean_, scale_, &pass.source(0), &pass.output(0)};
    if (pass.num_sources() > 1) {
      task.labels = &pass.source(1);
      task.batch_labels = &pass.output(1);
    }
    Gather(task, pass.step());
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudaStoreInputLayer>(StoreInputLayer::kType, {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

#include "layers/neuron/embedding.h"

#include "backends/cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

class CudaEmbeddingLayer : public EmbeddingLayer {
  void SumById(const Blob& ids, const Blob& dy, const Blob& sums) const override {
    cuda::SumById(ids, dy, sums);
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudaEmbeddingLayer>("kEmbedding", {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

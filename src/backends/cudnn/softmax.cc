// Softmax by cuDNN, on a tensor described as (outer, length, inner, 1). For a whole row that is
// (batch, dim, 1, 1) in INSTANCE mode; with inner > 1 it is CHANNEL mode.
#include "layers/neuron/softmax.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "backends/cudnn/handle.h"
#include "base/fail.h"
#include "runtime/module.h"

namespace lamina::cuda {
namespace {

class CudnnSoftmaxLayer : public SoftmaxLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    SoftmaxLayer::Setup(conf, net);
    mode_ = task_.inner > 1 ? CUDNN_SOFTMAX_MODE_CHANNEL : CUDNN_SOFTMAX_MODE_INSTANCE;
    one_ = Scalar(net.dtype(), true);
    zero_ = Scalar(net.dtype(), false);
    const int64_t slab = task_.length * task_.inner;
    if (slab > kMostElements) Fail("cuDNN takes at most 2^31 - 1 elements at once; use kSoftmax");
    const int64_t most_slabs = kMostElements / slab;
    for (int64_t first = 0; first < task_.outer; first += most_slabs) {
      const int64_t slabs = std::min(most_slabs, task_.outer - first);
      parts_.push_back(
          {DescribeTensor(net.dtype(), static_cast<int>(slabs), static_cast<int>(task_.length),
                          static_cast<int>(task_.inner), 1),
           first * slab * SizeOf(net.dtype())});
    }
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    for (const Part& part : parts_) {
      Check(cudnnSoftmaxForward(CudnnOf(pass.device()), CUDNN_SOFTMAX_ACCURATE, mode_, one_,
                                part.tensor.get(), part.Of(pass.source(0)), zero_,
                                part.tensor.get(), part.Of(pass.output(0))),
            "cudnnSoftmaxForward");
    }
  }

  void ComputeGradient(const Pass& pass) override {
    for (const Part& part : parts_) {
      Check(cudnnSoftmaxBackward(CudnnOf(pass.device()), CUDNN_SOFTMAX_ACCURATE, mode_, one_,
                                 part.tensor.get(), part.Of(pass.output(0)), part.tensor.get(),
                                 part.Of(pass.output_grad(0)), zero_, part.tensor.get(),
                                 part.Of(pass.source_grad(0))),
            "cudnnSoftmaxBackward");
    }
  }

 private:
  // As many rows as one cuDNN tensor can hold.
  struct Part {
    TensorDescriptor tensor;
    int64_t byte_offset;

    void* Of(const Blob& blob) const { return static_cast<std::byte*>(blob.raw()) + byte_offset; }
  };

  std::vector<Part> parts_;
  cudnnSoftmaxMode_t mode_ = CUDNN_SOFTMAX_MODE_INSTANCE;
  const void* one_ = nullptr;
  const void* zero_ = nullptr;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudnnSoftmaxLayer>(LibraryVariant("kCudnnSoftmax"), {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

#include "core/update_kernel.h"
#include "cuda/kernels/kernels.h"

namespace lamina::cuda {
namespace {

class CudaOperators : public Operators {
 public:
  void Convert(const Blob& from, const Blob& to) const override { cuda::Convert(from, to); }
  void Add(const Blob& a, const Blob& b, const Blob& sum) const override { cuda::Add(a, b, sum); }
  void Activate(const Activation& f, const Blob& x, const Blob& y) const override {
    cuda::Activate(f, x, y);
  }
  void ActivationGradient(const Activation& f, const Blob& kept, const Blob& dy,
                          const Blob& dx) const override {
    cuda::ActivationGradient(f, kept, dy, dx);
  }
  void Softmax(const SoftmaxTask& task, const Blob& x, const Blob& y) const override {
    cuda::Softmax(task, x, y);
  }
  void SoftmaxGradient(const SoftmaxTask& task, const Blob& y, const Blob& dy,
                       const Blob& dx) const override {
    cuda::SoftmaxGradient(task, y, dy, dx);
  }
  void Trace(const TraceTask& task, const Blob& x, const Blob& y) const override {
    cuda::Trace(task, x, y);
  }
  void TraceGradient(const TraceTask& task, const Blob& dy, const Blob& dx) const override {
    cuda::TraceGradient(task, dy, dx);
  }
};

class CudaUpdateKernel : public UpdateKernel {
 public:
  void Run(const UpdateTask& task, const StepRecord* step) override { Update(task, step); }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudaOperators>("built-in", {.device = DeviceKind::kGpu});
  registry.Add<CudaUpdateKernel>("built-in", {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

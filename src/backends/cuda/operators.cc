#include "backends/cuda/gemm.h"
#include "backends/cuda/kernels/kernels.h"
#include "ops/update.h"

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
  void Gemm(const GemmShape& gemm, const Blob& a, const Blob& b, const Blob& c,
            GemmOptions options) const override {
    cuda::Gemm(gemm, a, b, c, options);
  }
  void Transpose(const Blob& from, int64_t rows, int64_t columns, const Blob& to) const override {
    cuda::Transpose(from, rows, columns, to);
  }
  void AddBias(const Blob& bias, const Blob& y) const override { AddBiasAndActivate({}, bias, y); }
  void SumRows(const Blob& x, const Blob& sums) const override { cuda::SumRows(x, sums); }
  void ScoreClasses(const ClassScoresTask& task) const override { cuda::ScoreClasses(task); }
  void OnSideStream(Device& device, const std::function<void()>& enqueue) const override {
    CudaDevice::Of(device).OnSideStream(enqueue);
  }
  void Join(Device& device) const override { CudaDevice::Of(device).Join(); }
};

class CudaNorms : public NormKernels {
 public:
  void BatchNorm(const BatchNormTask& task) const override { cuda::BatchNorm(task); }
  void BatchNormGradient(const BatchNormTask& task) const override {
    cuda::BatchNormGradient(task);
  }
  void LayerNorm(const LayerNormTask& task) const override { cuda::LayerNorm(task); }
  void LayerNormGradient(const LayerNormTask& task) const override {
    cuda::LayerNormGradient(task);
  }
};

class CudaUpdateKernel : public UpdateKernel {
 public:
  void Run(const UpdateTask& task, const StepRecord* step) override { Update(task, step); }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudaOperators>(kBuiltIn, {.device = DeviceKind::kGpu});
  registry.Add<CudaNorms>(kBuiltIn, {.device = DeviceKind::kGpu});
  registry.Add<CudaUpdateKernel>(kBuiltIn, {.device = DeviceKind::kGpu});
}

}  // namespace lamina::cuda

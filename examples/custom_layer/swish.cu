// The GPU variant. It inherits Setup, and only launches kernels, on the pass's stream.
#include "swish.h"

namespace {

constexpr int kThreads = 128;

__global__ void Forward(const float* x, const float* beta, float* y, int64_t count, int64_t width) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count) y[i] = x[i] / (1 + expf(-beta[i % width] * x[i]));
}

// A thread has one feature, so that its sum needs no atomics and always gives the same bits.
__global__ void Backward(const float* x, const float* beta, const float* dy, float* dx,
                         float* dbeta, int64_t count, int64_t width) {
  const int64_t feature = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (feature >= width) return;
  float sum = 0;
  for (int64_t i = feature; i < count; i += width) {
    const float gate = 1 / (1 + expf(-beta[feature] * x[i]));
    const float bend = x[i] * gate * (1 - gate);
    dx[i] = dy[i] * (gate + beta[feature] * bend);
    sum += dy[i] * x[i] * bend;
  }
  dbeta[feature] = sum;
}

template <class Kernel, class... Arguments>
void Launch(const lamina::Pass& pass, Kernel kernel, int64_t threads, Arguments... arguments) {
  const auto stream = static_cast<cudaStream_t>(pass.device().stream());
  kernel<<<(threads + kThreads - 1) / kThreads, kThreads, 0, stream>>>(arguments...);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    throw lamina::RunError(cudaGetErrorString(status));
  }
}

class CudaSwishLayer : public SwishLayer {
 public:
  void ComputeFeature(lamina::Phase, const lamina::Pass& pass) override {
    const lamina::Blob& x = pass.source(0);
    const lamina::Blob& beta = pass.param(0);
    Launch(pass, Forward, x.size(), x.data<float>(), beta.data<float>(),
           pass.output(0).data<float>(), x.size(), beta.size());
  }

  void ComputeGradient(const lamina::Pass& pass) override {
    const lamina::Blob& x = pass.source(0);
    const lamina::Blob& beta = pass.param(0);
    Launch(pass, Backward, beta.size(), x.data<float>(), beta.data<float>(),
           pass.output_grad(0).data<float>(), pass.source_grad(0).data<float>(),
           pass.param_grad(0).data<float>(), x.size(), beta.size());
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<CudaSwishLayer>("swish", {.device = lamina::DeviceKind::kGpu});
}

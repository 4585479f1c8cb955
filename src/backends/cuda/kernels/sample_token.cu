// One block draws the token; see plain::TokenSampler.
#include "backends/cuda/kernels/common.cuh"
#include "ops/plain/decoding.h"

namespace lamina::cuda {
namespace {

constexpr int kThreads = 1024;

struct WholeBlock {
  template <class Term, class Combine>
  __device__ static double All(int count, const Term& term, Combine combine, double total) {
    const double identity = total;
#pragma unroll 8
    for (int i = threadIdx.x; i < count; i += kThreads) total = combine(total, term(i));
    return BlockAll(total, combine, identity);
  }
  template <class Term>
  __device__ static double Sum(int count, const Term& term) {
    return All(count, term, Plus(), 0);
  }
  template <class Term>
  __device__ static double Max(int count, const Term& term) {
    return All(count, term, Larger(), -HUGE_VAL);
  }
};

template <class R>
__global__ void __launch_bounds__(kThreads)
    SampleTokenKernel(DependentLaunch dependency, plain::TokenSampler<R> sampler) {
  dependency.Await();
  const int32_t drawn = sampler.template Draw<WholeBlock>();
  if (threadIdx.x == 0) sampler.Keep(drawn);
}

void SampleToken(const SampleTokenOp& op) {
  DispatchFullPrecision(op.scores.dtype(), [&]<class R>() {
    Launch(SampleTokenKernel<R>, op.scores.device(), {1, kThreads}, plain::TokenSampler<R>(op));
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kCudaKernel, SampleToken); }

}  // namespace lamina::cuda

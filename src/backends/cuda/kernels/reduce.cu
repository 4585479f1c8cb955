// A reduction with many terms for each output. Each block reduces a part of one output's terms, and
// a second kernel reduces the partial results. Both work in a fixed order.
#include "backends/cuda/kernels/common.cuh"
#include "ops/reduce.h"

namespace lamina::cuda {
namespace {

template <class T>
__global__ void __launch_bounds__(kBlock)
    PartsKernel(Combiner combine, Strides outputs, Strides terms, int parts, const T* x,
                double* totals) {
  const T* first = x + outputs.At(blockIdx.x / parts).a;
  double total = combine.start();
#pragma unroll 4
  for (int64_t term = blockIdx.x % parts * kBlock + threadIdx.x; term < terms.count;
       term += parts * kBlock)
    total = combine(total, Widen(first[terms.At(term).a]));
  total = BlockAll(total, combine, combine.start());
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

template <class Out>
__global__ void __launch_bounds__(kWarp)
    FinishKernel(Combiner combine, int64_t terms, int parts, const double* totals, Out* y) {
  double total = combine.start();
  for (int part = threadIdx.x; part < parts; part += kWarp)
    total = combine(total, totals[blockIdx.x * parts + part]);
  total = WarpAll(total, combine);
  if (threadIdx.x == 0)
    y[blockIdx.x] = Narrow<Out>(static_cast<Wide<Out>>(combine.Finish(total, terms)));
}

// With more outputs than this, the plain kernel, which has a thread for each output, fills the
// card.
bool HasManyTerms(const ReduceOp& op) {
  return op.terms.count >= 4 * kWarp && op.outputs.count <= 1 << 17;
}

void Reduce(const ReduceOp& op) {
  constexpr int kBlocksTogether = 8;
  Device& device = op.x.device();
  const Combiner combine{op.reduction};
  const auto parts = static_cast<int>(
      std::min(CeilDiv(op.terms.count, 8 * kBlock),
               CeilDiv(kBlocksTogether * SpecOf(device).multiprocessors, op.outputs.count)));
  auto* totals = static_cast<double*>(CudaDevice::Of(device).workspace());
  DispatchFloating(op.x.dtype(), [&]<class T>() {
    Launch(PartsKernel<T>, device, {op.outputs.count * parts}, combine, op.outputs, op.terms, parts,
           op.x.data<T>(), totals);
  });
  DispatchFloating(op.y.dtype(), [&]<class Out>() {
    Launch(FinishKernel<Out>, device, {op.outputs.count, kWarp}, combine, op.terms.count, parts,
           totals, op.y.data<Out>());
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kCudaKernel, Reduce, HasManyTerms); }

}  // namespace lamina::cuda

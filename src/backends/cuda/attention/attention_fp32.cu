#include "backends/cuda/attention/kernels.cuh"

namespace lamina::cuda::attention {
namespace {

template <int kWidth>
using Tf32Products = MmaProducts<float, kWidth>;

template <class Op>
void Attend(const Op& op) {
  op.task.tf32&& SpecOf(op.key().device()).has_ampere_kernels()
      ? RunInWidth<Tf32Products, 32, 64, 128>(op)
      : RunInWidth<FmaProducts, 32, 64, 128>(op);
}

template <class Op>
bool Suits(const Op& op) {
  return Fits(op.task) && op.key().dtype() == DType::kFloat32;
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kCudaKernel, Attend<AttentionOp>, Suits<AttentionOp>);
  AddKernel(kCudaKernel, Attend<AttentionGradientOp>, Suits<AttentionGradientOp>);
}

}  // namespace lamina::cuda::attention

#include "backends/cuda/attention/kernels.cuh"

namespace lamina::cuda::attention {
namespace {

template <int kWidth>
using Fp16Products = MmaProducts<Float16, kWidth>;
template <int kWidth>
using Bf16Products = MmaProducts<BFloat16, kWidth>;

template <class Op>
void Attend(const Op& op) {
  op.key().dtype() == DType::kFloat16 ? RunInWidth<Fp16Products, 32, 64, 128>(op)
                                      : RunInWidth<Bf16Products, 32, 64, 128>(op);
}

template <class Op>
bool Suits(const Op& op) {
  const DType dtype = op.key().dtype();
  return Fits(op.task) &&
         (dtype == DType::kFloat16 ||
          (dtype == DType::kBFloat16 && SpecOf(op.key().device()).has_ampere_kernels()));
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  constexpr KernelSource kSource{"mma", DeviceKind::kGpu, 1};
  AddKernel(kSource, Attend<AttentionOp>, Suits<AttentionOp>);
  AddKernel(kSource, Attend<AttentionGradientOp>, Suits<AttentionGradientOp>);
}

}  // namespace lamina::cuda::attention

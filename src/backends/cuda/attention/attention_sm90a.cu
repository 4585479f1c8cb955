#include "backends/cuda/attention/kernels.cuh"
#include "backends/cuda/attention/wgmma.cuh"

namespace lamina::cuda::attention {
namespace {

template <int kWidth>
using Fp16Products = WgmmaProducts<Float16, kWidth>;
template <int kWidth>
using Bf16Products = WgmmaProducts<BFloat16, kWidth>;

template <class Op>
void Attend(const Op& op) {
  op.key().dtype() == DType::kFloat16 ? RunInWidth<Fp16Products, 64, 128>(op)
                                      : RunInWidth<Bf16Products, 64, 128>(op);
}

// A narrower head would leave half of each product empty.
template <class Op>
bool Suits(const Op& op) {
  return SpecOf(op.key().device()).has_wgmma() && !IsFullPrecision(op.key().dtype()) &&
         Fits(op.task) && op.task.shape.width > 32;
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  constexpr KernelSource kSource{"wgmma", DeviceKind::kGpu, 2};
  AddKernel(kSource, Attend<AttentionOp>, Suits<AttentionOp>);
  AddKernel(kSource, Attend<AttentionGradientOp>, Suits<AttentionGradientOp>);
}

}  // namespace lamina::cuda::attention

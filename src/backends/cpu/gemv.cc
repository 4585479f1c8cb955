// One or two rows times a weight of [n, k], as in generating text or predicting a row. Each weight
// is used once, so the work is to read them: in place, several rows at a time, and ahead of need.
#include "backends/cpu/gemm.h"

#include "base/align.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemv.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

constexpr int64_t kStreams = 8;  // Rows of the weight that are read side by side.

// Stream s takes the columns of C from begin + s * each on, so that it reads straight through
// memory.
void MultiplyColumns(const GemmShape& s, const float* a, const float* b, float* c, float alpha,
                     float beta, int64_t begin, int64_t end) {
  constexpr int64_t kAhead = 256;  // Elements.
  const Tag<float> d;
  const int64_t each = CeilDiv(end - begin, kStreams);
  for (int64_t first = begin; first < begin + each; ++first) {
    std::array<const float*, kStreams> weights;
    for (int64_t stream = 0; stream < kStreams; ++stream)
      weights[stream] = b + std::min(first + stream * each, end - 1) * s.b_ld();
    for (int64_t row = 0; row < s.m; ++row) {
      const float* x = a + row * s.a_ld();
      Vector<float>
          sums[kStreams];  // NOLINT(modernize-avoid-c-arrays): a template would drop the alignment.
      for (auto& sum : sums) sum = hn::Zero(d);
      ForVectors<float>(0, s.k, [&](int64_t k, int64_t count) {
        const auto own = Load(x + k, count);
#pragma GCC unroll 8
        for (int64_t stream = 0; stream < kStreams; ++stream) {
          __builtin_prefetch(weights[stream] + k + kAhead);
          sums[stream] = hn::MulAdd(own, Load(weights[stream] + k, count), sums[stream]);
        }
      });
#pragma GCC unroll 8
      for (int64_t stream = 0; stream < kStreams; ++stream) {
        if (first + stream * each >= end) break;
        float& result = c[row * s.c_ld() + first + stream * each];
        result =
            alpha * hn::GetLane(hn::SumOfLanes(d, sums[stream])) + (beta != 0 ? beta * result : 0);
      }
    }
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

HWY_EXPORT(MultiplyColumns);

namespace {

bool IsGemv(const GemmOp& op) {
  const GemmShape& s = op.shape;
  return op.math.microkernel && !op.math.bf16 && op.a.dtype() == DType::kFloat32 && s.m <= 2 &&
         s.transpose_b && !s.transpose_a;
}

void Gemv(const GemmOp& op) {
  constexpr int64_t kProductsAsCostlyAsAnElement = 8;
  ForEachGemm<float>(op, true, [&](const float* a, const float* b, float* c) {
    ParallelSpans(op.shape.n, op.shape.k / kProductsAsCostlyAsAnElement,
                  [&](int64_t begin, int64_t end) {
                    HWY_DYNAMIC_DISPATCH(MultiplyColumns)
                    (op.shape, a, b, c, static_cast<float>(AlphaOf(op)),
                     static_cast<float>(op.beta), begin, end);
                  });
  });
  FinishEpilogue(op, false, false);
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel({"gemv", DeviceKind::kCpu, 2}, Gemv, IsGemv); }

}  // namespace lamina::cpu
#endif

// Conversions between floating-point types, as of weights that are stored in 16 bits.
#include "runtime/convert.h"

#include "backends/cpu/kernels.h"
#include "base/parallel.h"
#include "ops/elementwise.h"

namespace lamina::cpu {
namespace {

void ConvertInParallel(const ConvertOp& op) {
  DispatchFloating(op.from.dtype(), [&]<class From>() {
    DispatchFloating(op.to.dtype(), [&]<class To>() {
      const From* from = op.from.data<From>();
      To* to = op.to.data<To>();
      ParallelFor(op.to.size(), 1, [=](int64_t begin, int64_t end) {
#pragma omp simd
        for (int64_t i = begin; i < end; ++i) to[i] = Convert<To>(from[i]);
      });
    });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kVectorKernel, ConvertInParallel); }

}  // namespace lamina::cpu

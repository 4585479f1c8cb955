#include "ops/squared_error.h"

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "base/parallel.h"

namespace lamina::cpu {
namespace {

void SumSquaredError(const SquaredErrorOp& op) {
  const int64_t count = op.step->rows * op.x.shape().row_size();
  DispatchFullPrecision(op.x.dtype(), [&]<class T>() {
    const T* x = op.x.data<T>();
    const T* t = op.targets.data<T>();
    ParallelFor(kMetricSlots, count / kMetricSlots, [&](int64_t first, int64_t last) {
      for (int64_t slot = first; slot < last; ++slot) {
        const int64_t begin = count * slot / kMetricSlots;
        const int64_t end = count * (slot + 1) / kMetricSlots;
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = begin; i < end; ++i) sum += (x[i] - t[i]) * (x[i] - t[i]);
        op.loss[slot].Add(op.scale * sum, static_cast<double>(end - begin));
        op.squares[slot].Add(sum, static_cast<double>(end - begin));
      }
    });
  });
}

void SquaredErrorGradient(const SquaredErrorGradientOp& op) {
  const int64_t count = op.step->rows * op.dx.shape().row_size();
  DispatchFullPrecision(op.dx.dtype(), [&]<class T>() {
    const T* x = op.x.data<T>();
    const T* t = op.targets.data<T>();
    T* out = op.dx.data<T>();
    const auto weight = static_cast<T>(op.factor / static_cast<double>(count));
    ParallelSpans(count, 1, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = weight * (x[i] - t[i]);
    });
    std::fill(out + count, out + op.dx.size(), T{0});
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() {
  AddKernel(kVectorKernel, SumSquaredError);
  AddKernel(kVectorKernel, SquaredErrorGradient);
}

}  // namespace lamina::cpu

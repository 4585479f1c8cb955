#include "ops/embedding.h"

#include "backends/cpu/kernels.h"
#include "base/parallel.h"

namespace lamina::cpu {
namespace {

// Each thread owns a range of the table's rows, so no two threads write the same one.
template <class T>
void SumOwnRows(const SumByIdOp& op, int64_t begin, int64_t end) {
  const int64_t width = op.sums.shape()[1];
  op.sums.Rows(begin, end - begin).Zero();
  const T* row = op.dy.data<T>();
  for (const int64_t id : op.ids.span<int32_t>()) {
    if (id >= begin && id < end) {
      T* sum = op.sums.data<T>() + id * width;
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) sum[i] += row[i];
    }
    row += width;
  }
}

void SumById(const SumByIdOp& op) {
  const int64_t vocabulary = op.sums.shape()[0];
  DispatchFullPrecision(op.dy.dtype(), [&]<class T>() {
    ParallelFor(vocabulary, op.sums.shape()[1] + op.dy.size() / vocabulary,
                [&](int64_t begin, int64_t end) { SumOwnRows<T>(op, begin, end); });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel(kVectorKernel, SumById); }

}  // namespace lamina::cpu

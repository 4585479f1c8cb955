#include <algorithm>

#include "backends/cpu/kernels.h"
#include "base/align.h"
#include "base/parallel.h"
#include "ops/copy.h"
#include "runtime/dispatch.h"

namespace lamina::cpu {
namespace {

// Works in bands of the source's columns, so that each cache line that is read serves several rows
// of the result.
void Transpose(const TransposeOp& op) {
  const int64_t rows = op.rows;
  const int64_t columns = op.columns;
  constexpr int64_t kTile = 16;
  const int64_t bands = CeilDiv(columns, kTile);
  DispatchFullPrecision(op.from.dtype(), [&]<class T>() {
    ParallelFor(op.from.size() / (rows * columns) * bands, rows * kTile,
                [&](int64_t begin, int64_t end) {
                  for (int64_t band = begin; band < end; ++band) {
                    const T* in = op.from.data<T>() + band / bands * rows * columns;
                    T* out = op.to.data<T>() + band / bands * rows * columns;
                    const int64_t left = band % bands * kTile;
                    for (int64_t top = 0; top < rows; top += kTile) {
                      for (int64_t c = left; c < std::min(left + kTile, columns); ++c) {
                        for (int64_t r = top; r < std::min(top + kTile, rows); ++r) {
                          out[c * rows + r] = in[r * columns + c];
                        }
                      }
                    }
                  }
                });
  });
}

}  // namespace

LAMINA_REGISTER_KERNELS() { AddKernel({"blocked", DeviceKind::kCpu, 1}, Transpose); }

}  // namespace lamina::cpu

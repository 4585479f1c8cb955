#include <algorithm>

#include "backends/cpu/kernels.h"
#include "base/align.h"
#include "base/parallel.h"
#include "runtime/dispatch.h"

namespace lamina::cpu {

// In bands of the source's columns, so that the lines that are read serve several of the result's.
void Transpose(const Blob& from, int64_t rows, int64_t columns, const Blob& to) {
  constexpr int64_t kTile = 16;
  const int64_t bands = CeilDiv(columns, kTile);
  DispatchFullPrecision(from.dtype(), [&]<class T>() {
    ParallelFor(from.size() / (rows * columns) * bands, rows * kTile,
                [&](int64_t begin, int64_t end) {
                  for (int64_t band = begin; band < end; ++band) {
                    const T* in = from.data<T>() + band / bands * rows * columns;
                    T* out = to.data<T>() + band / bands * rows * columns;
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

}  // namespace lamina::cpu

#pragma once

#include <compare>
#include <cstdint>

namespace lamina {

// The sizes of C[m, n] = A[m, k] B[k, n]. All three are row-major; a transposed A is stored as
// [k, m], and a transposed B as [n, k].
struct GemmShape {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  // Elements from one stored row to the next, where a matrix is part of a wider one; else 0.
  int64_t lda = 0;
  int64_t ldc = 0;

  int64_t a_stride() const { return lda > 0 ? lda : transpose_a ? m : k; }
  int64_t b_stride() const { return transpose_b ? k : n; }
  int64_t c_stride() const { return ldc > 0 ? ldc : n; }
  auto operator<=>(const GemmShape&) const = default;
};

struct GemmOptions {
  bool tf32 = false;
  bool accumulate = false;   // Adds to C.
  bool microkernel = false;  // On a CPU, allows Lamina's own kernel in place of OpenBLAS.

  GemmOptions Adding(bool adds = true) const { return {tf32, adds, microkernel}; }
};

}  // namespace lamina

#pragma once

#include <cstdint>

namespace lamina {

// The sizes of C[m, n] = A[m, k] B[k, n]. All three are dense and row-major; a transposed A is
// stored as [k, m], and a transposed B as [n, k].
struct Product {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;

  int64_t a_stride() const { return transpose_a ? m : k; }
  int64_t b_stride() const { return transpose_b ? k : n; }
};

}  // namespace lamina

#pragma once

#include <compare>
#include <cstdint>

namespace lamina {

// The sizes of C[m, n] = A[m, k] B[k, n]. All three are row-major; a transposed A is stored as
// [k, m], and a transposed B as [n, k].
struct Product {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  bool transpose_a = false;
  bool transpose_b = false;
  // Elements from one stored row to the next, where a matrix is part of a wider one; else 0.
  int64_t a_pitch = 0;
  int64_t c_pitch = 0;

  int64_t a_stride() const { return a_pitch > 0 ? a_pitch : transpose_a ? m : k; }
  int64_t b_stride() const { return transpose_b ? k : n; }
  int64_t c_stride() const { return c_pitch > 0 ? c_pitch : n; }
  auto operator<=>(const Product&) const = default;
};

struct ProductOptions {
  bool tf32 = false;
  bool accumulate = false;  // Adds to C.
  bool tiles = false;       // On a CPU, allows Lamina's own kernel in place of OpenBLAS.

  ProductOptions Adding(bool adds = true) const { return {tf32, adds, tiles}; }
};

}  // namespace lamina

// A kernel for Lamina's GEMM. It takes those in fp32 whose C has seven rows or seven columns.
#pragma once

#include "lamina/gemm_kernel.h"

inline bool HasSeven(const lamina::ops::GemmCase& gemm) {
  return gemm.dtype == lamina::DType::kFloat32 && gemm.shape.batch == 1 &&
         (gemm.shape.m == 7 || gemm.shape.n == 7);
}

struct SevenGemm {
  explicit SevenGemm(const lamina::ops::GemmCall& call)
      : shape(call.shape),
        lda(shape.a_ld()),
        ldb(shape.b_ld()),
        ldc(shape.c_ld()),
        alpha(static_cast<float>(call.options.alpha)),
        beta(static_cast<float>(call.options.beta)),
        a(call.a.data<float>()),
        b(call.b.data<float>()),
        c(call.c.data<float>()) {}

  LAMINA_HOST_DEVICE void ComputeElement(int64_t index) const {
    const int64_t i = index / shape.n;
    const int64_t j = index % shape.n;
    float sum = 0;
    for (int64_t k = 0; k < shape.k; ++k) {
      sum += a[shape.transpose_a ? k * lda + i : i * lda + k] *
             b[shape.transpose_b ? j * ldb + k : k * ldb + j];
    }
    c[i * ldc + j] = alpha * sum + (beta != 0 ? beta * c[i * ldc + j] : 0);
  }

  lamina::ops::GemmShape shape;
  int64_t lda, ldb, ldc;
  float alpha, beta;
  const float* a;
  const float* b;
  float* c;
};

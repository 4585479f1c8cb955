// Lamina's own fp32 products, for processors with AVX2 or AVX-512. A net's products are thin: each
// weight meets only a batch of rows. OpenBLAS then spends much of its time copying both operands,
// and waiting for them. These copy only B, and fetch its next block while they multiply.
#pragma once

#include <cstdint>

#include "lamina/blob.h"
#include "ops/gemm.h"

namespace lamina::cpu {

// What becomes of a sum s on its way into C: alpha s, plus what C held, plus the column's bias,
// and then no less than 0.
struct Epilogue {
  float alpha = 1;
  bool adds = false;
  const float* bias = nullptr;
  bool rectifies = false;
};

bool HasMicrokernel();
bool SuitsMicrokernel(const GemmShape& gemm, DType dtype);
// The bits do not depend on the number of threads.
void MicrokernelGemm(const GemmShape& gemm, const float* a, const float* b, float* c,
                     const Epilogue& epilogue);

}  // namespace lamina::cpu

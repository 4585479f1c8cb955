#pragma once

#include <cstdint>

#include "ops/gemm.h"

namespace lamina::cpu {

// The instructions that multiply bf16 numbers. A processor that has AMX has the other too.
enum class Bf16Unit : uint8_t { kNone, kAvx512, kAmx };

Bf16Unit BestBf16Unit();

// An fp32 GEMM whose operands are rounded to bf16. The sums are in fp32.
void GemmInBf16(Bf16Unit unit, const GemmOp& op);

}  // namespace lamina::cpu

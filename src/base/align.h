#pragma once

#include <cstdint>

#include "lamina/step.h"

namespace lamina {

// The alignment of every blob that the engine places, which cuBLASLt's fastest kernels require.
inline constexpr int64_t kAlignment = 256;

LAMINA_HOST_DEVICE constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
LAMINA_HOST_DEVICE constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }
constexpr int64_t Aligned(int64_t bytes) { return RoundUp(bytes, kAlignment); }

}  // namespace lamina

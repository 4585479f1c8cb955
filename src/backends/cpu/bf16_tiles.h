// The parts of the bf16 GEMM that use AVX-512 and AMX, for which Highway has no operations.
#pragma once

#include <immintrin.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "backends/cpu/gemm.h"

#define LAMINA_AVX512_BF16 __attribute__((target("avx512f,avx512bw,avx512bf16")))
#define LAMINA_AMX __attribute__((target("amx-tile,amx-bf16")))

// NOLINTBEGIN(portability-simd-intrinsics)
namespace lamina::cpu::bf16 {

inline constexpr int64_t kTileLines = 16;
inline constexpr int64_t kTileDepth = 32;
inline constexpr int64_t kStrip = 2 * kTileLines;

// The lines of an operand are the rows of A, or the columns of B. An element of a tile is a pair of
// bf16 numbers, neighbours along k. A's tiles have a row for each line, and B's for each pair.
struct alignas(64) Tile {
  uint32_t at[16][16];
};

// A strip of A times a strip of B. A strip has two tiles for each step along k.
struct alignas(64) Sums {
  float at[kStrip][kStrip];
};

// The first `count` of 16 lanes.
inline __mmask16 FirstLanes(int64_t count) {
  return static_cast<__mmask16>((1U << std::clamp<int64_t>(count, 0, 16)) - 1);
}

LAMINA_AVX512_BF16 inline __m512i Round(__m512 low, __m512 high) {
  return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low));
}

// Interleaving the two halves of the rows, four times over, transposes them.
LAMINA_AVX512_BF16 inline void Transpose(__m512i (&rows)[16]) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    __m512i mixed[16];
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i)
      mixed[i] = _mm512_permutex2var_epi32(rows[i / 2], i % 2 == 0 ? low : high, rows[i / 2 + 8]);
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) rows[i] = mixed[i];
  }
}

// Rounds up to 16 lines of up to 32 numbers into a tile, and pads it with zeros. The operand is
// K-major if its lines are its rows in memory. It prefetches the next tile along k.
template <bool kKMajor>
LAMINA_AVX512_BF16 void PackTile(const float* from, int64_t stride, int64_t lines, int64_t depth,
                                 bool of_b, Tile& to) {
  alignas(64) static constexpr uint16_t kPairs[32] = {0,  16, 1,  17, 2,  18, 3,  19, 4,  20, 5,
                                                      21, 6,  22, 7,  23, 8,  24, 9,  25, 10, 26,
                                                      11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
  const __mmask16 first = FirstLanes(kKMajor ? depth : lines);
  const __mmask16 second = FirstLanes(kKMajor ? depth - 16 : lines);
  const int64_t to_next = kKMajor ? 2 * kTileDepth : kTileDepth * stride;
  __m512i rows[16];
#pragma GCC unroll 16
  for (int64_t i = 0; i < 16; ++i) {
    const float* low = from + (kKMajor ? i : 2 * i) * stride;
    const float* high = low + (kKMajor ? 16 : stride);
    const bool has_low = kKMajor ? i < lines : 2 * i < depth;
    const bool has_high = kKMajor ? i < lines : 2 * i + 1 < depth;
    __builtin_prefetch(low + to_next, 0, 2);
    __builtin_prefetch(high + to_next, 0, 2);
    rows[i] = Round(_mm512_maskz_loadu_ps(has_low ? first : 0, low),
                    _mm512_maskz_loadu_ps(has_high ? second : 0, high));
    if (!kKMajor) rows[i] = _mm512_permutexvar_epi16(_mm512_load_si512(kPairs), rows[i]);
  }
  if (kKMajor == of_b) Transpose(rows);
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) _mm512_store_si512(to.at[i], rows[i]);
}

// A thread must hold one of these while it calls MultiplyByAmx.
class AmxScope {
 public:
  LAMINA_AMX AmxScope() {
    static constexpr struct alignas(64) {
      uint8_t palette = 1;
      uint8_t reserved[15]{};
      uint16_t row_bytes[16]{64, 64, 64, 64, 64, 64, 64, 64};
      uint8_t rows[16]{16, 16, 16, 16, 16, 16, 16, 16};
    } kConfiguration;
    _tile_loadconfig(&kConfiguration);
  }
  AmxScope(const AmxScope&) = delete;
  AmxScope& operator=(const AmxScope&) = delete;
  LAMINA_AMX ~AmxScope() { _tile_release(); }
};

LAMINA_AMX inline void MultiplyByAmx(const Tile* a, const Tile* b, int64_t steps, Sums& sums) {
  // GCC does not know that loading a tile reads memory.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  _tile_zero(0);
  _tile_zero(1);
  _tile_zero(2);
  _tile_zero(3);
  for (; steps > 0; --steps, a += 2, b += 2) {
    _tile_loadd(4, a, 64);
    _tile_loadd(6, b, 64);
    _tile_dpbf16ps(0, 4, 6);
    _tile_loadd(7, b + 1, 64);
    _tile_dpbf16ps(1, 4, 7);
    _tile_loadd(5, a + 1, 64);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
  _tile_stored(0, &sums.at[0][0], sizeof(sums.at[0]));
  _tile_stored(1, &sums.at[0][16], sizeof(sums.at[0]));
  _tile_stored(2, &sums.at[16][0], sizeof(sums.at[0]));
  _tile_stored(3, &sums.at[16][16], sizeof(sums.at[0]));
}

LAMINA_AVX512_BF16 inline void MultiplyByAvx512(const Tile* a, const Tile* b, int64_t steps,
                                                Sums& sums) {
  constexpr int kRows = 8;
  for (int top = 0; top < kStrip; top += kRows) {
    __m512 own[2 * kRows] = {};
    for (int64_t step = 0; step < steps; ++step) {
      const auto* rows = a[2 * step + top / kTileLines].at + top % kTileLines;
      for (int pair = 0; pair < 16; ++pair) {
#pragma GCC unroll 16
        for (int i = 0; i < 2 * kRows; ++i) {
          own[i] = _mm512_dpbf16_ps(
              own[i],
              reinterpret_cast<__m512bh>(_mm512_set1_epi32(static_cast<int>(rows[i / 2][pair]))),
              reinterpret_cast<__m512bh>(_mm512_load_si512(b[2 * step + i % 2].at[pair])));
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < 2 * kRows; ++i)
      _mm512_store_ps(&sums.at[top + i / 2][i % 2 * kTileLines], own[i]);
  }
}

// Writes the first `rows` and `columns` of the sums to C, and prefetches the columns after them.
LAMINA_AVX512_BF16 inline void Store(const Sums& sums, int64_t rows, int64_t columns,
                                     const Epilogue& epilogue, float* c, int64_t stride) {
  const __m512 alpha = _mm512_set1_ps(epilogue.alpha);
  const __m512 zero = _mm512_setzero_ps();
  for (int64_t column = 0; column < columns; column += 16) {
    const __mmask16 lanes = FirstLanes(columns - column);
    const __m512 bias =
        epilogue.bias != nullptr ? _mm512_maskz_loadu_ps(lanes, epilogue.bias + column) : zero;
    for (int64_t row = 0; row < rows; ++row) {
      float* to = c + row * stride + column;
      __builtin_prefetch(to + kStrip, 1, 2);
      __m512 value = _mm512_fmadd_ps(alpha, _mm512_load_ps(&sums.at[row][column]), bias);
      if (epilogue.adds) value = _mm512_add_ps(value, _mm512_maskz_loadu_ps(lanes, to));
      if (epilogue.rectifies) value = _mm512_maskz_max_ps(lanes, zero, value);  // It keeps a NaN.
      _mm512_mask_storeu_ps(to, lanes, value);
    }
  }
}

}  // namespace lamina::cpu::bf16
// NOLINTEND(portability-simd-intrinsics)

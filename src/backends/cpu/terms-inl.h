// A sparse-dense matrix multiplication, whose left operand is given as a list of its nonzero terms.
// This file is included once for each Highway target.
#if defined(LAMINA_CPU_TERMS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_TERMS_INL_H_
#undef LAMINA_CPU_TERMS_INL_H_
#else
#define LAMINA_CPU_TERMS_INL_H_
#endif

#include <algorithm>
#include <span>

#include "backends/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

// `factor` times the row that starts at `offset`.
struct Term {
  int32_t offset;
  float factor;
};

// Adds the terms to `width` numbers. It must be safe to read the terms' rows to the end of their
// last vector.
template <int kVectors = 8>
HWY_INLINE void AddTerms(std::span<const Term> terms, const float* rows, int64_t width, float* to) {
  constexpr int64_t kStep = kLanes<float>;
  const Tag<float> d;
  for (; width > (kVectors - 1) * kStep;
       width -= kVectors * kStep, rows += kVectors * kStep, to += kVectors * kStep) {
    Vector<float> sums[kVectors];  // NOLINT(modernize-avoid-c-arrays): as in microkernel-inl.h.
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::Zero(d);
    for (const Term& term : terms) {
      const float* const row = rows + term.offset;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(hn::Set(d, term.factor), hn::LoadU(d, row + v * kStep), sums[v]);
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const int64_t count = v + 1 < kVectors ? kStep : std::min(width - v * kStep, kStep);
      Store(Load(to + v * kStep, count) + sums[v], to + v * kStep, count);
    }
  }
  if constexpr (kVectors > 1) AddTerms<kVectors - 1>(terms, rows, width, to);
}

using ShortTag = hn::CappedTag<float, 8>;
inline constexpr int64_t kShortLanes = hn::MaxLanes(ShortTag());

// Adds the terms to each of `count` runs of kShortLanes numbers. Several runs are summed at once,
// because a single one would be bound by the latency of its additions.
template <int kRuns = 7>
HWY_INLINE void AddShortTerms(std::span<const Term> terms, int64_t count, const float* rows,
                              int64_t stride, float* to, int64_t to_stride) {
  const ShortTag d;
  for (; count >= kRuns; count -= kRuns, rows += kRuns * stride, to += kRuns * to_stride) {
    hn::Vec<ShortTag> sums[kRuns];  // NOLINT(modernize-avoid-c-arrays): as in microkernel-inl.h.
#pragma GCC unroll 7
    for (int r = 0; r < kRuns; ++r) sums[r] = hn::LoadU(d, to + r * to_stride);
    for (const Term& term : terms) {
      const float* const row = rows + term.offset;
#pragma GCC unroll 7
      for (int r = 0; r < kRuns; ++r)
        sums[r] = hn::MulAdd(hn::Set(d, term.factor), hn::LoadU(d, row + r * stride), sums[r]);
    }
#pragma GCC unroll 7
    for (int r = 0; r < kRuns; ++r) hn::StoreU(sums[r], d, to + r * to_stride);
  }
  if constexpr (kRuns > 1) AddShortTerms<kRuns - 1>(terms, count, rows, stride, to, to_stride);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

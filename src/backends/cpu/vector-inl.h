// What the vector kernels share: loads and stores for every element type and for the remainder at
// the end of an array, and functions that are right at infinities and NaN. Included once for each
// Highway target.
#if defined(LAMINA_CPU_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_VECTOR_INL_H_
#undef LAMINA_CPU_VECTOR_INL_H_
#else
#define LAMINA_CPU_VECTOR_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <cstring>
#include <numbers>
#include <type_traits>

#include "runtime/convert.h"
#include "runtime/dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Arithmetic on elements of type T is done in Wide<T>.
template <class T>
using Wide = std::conditional_t<kIsHalf<T>, float, T>;
template <class T>
using Tag = hn::ScalableTag<Wide<T>>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

// `value` in every lane of a vector like V.
template <class V>
HWY_INLINE V Splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(value));
}

// Applies a scalar function to each lane.
template <class V, class Function>
HWY_INLINE V Lanewise(V v, const Function& function) {
  const hn::DFromV<V> d;
  std::array<hn::TFromV<V>, hn::MaxLanes(hn::DFromV<V>())> lanes;
  hn::StoreU(v, d, lanes.data());
  for (auto& lane : lanes) lane = function(lane);
  return hn::LoadU(d, lanes.data());
}

// Highway's own fp16 conversions are exact only where the processor has them.
inline constexpr bool kNativeHalf = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

// The first `count` lanes of a `d` from memory, and zeros after them.
template <class D>
HWY_INLINE hn::Vec<D> LoadRaw(D d, const void* from, int64_t count) {
  using Lane = hn::TFromD<D>;
  const auto* lanes = static_cast<const Lane*>(from);
  if (count == static_cast<int64_t>(hn::Lanes(d))) return hn::LoadU(d, lanes);
  if constexpr (!HWY_MEM_OPS_MIGHT_FAULT) return hn::MaskedLoad(hn::FirstN(d, count), d, lanes);
  std::array<Lane, hn::MaxLanes(D())> padded{};
  std::memcpy(padded.data(), from, count * sizeof(Lane));
  return hn::LoadU(d, padded.data());
}

template <class D>
HWY_INLINE void StoreRaw(hn::Vec<D> v, D d, void* to, int64_t count) {
  using Lane = hn::TFromD<D>;
  auto* lanes = static_cast<Lane*>(to);
  if (count == static_cast<int64_t>(hn::Lanes(d))) return hn::StoreU(v, d, lanes);
  if constexpr (!HWY_MEM_OPS_MIGHT_FAULT)
    return hn::BlendedStore(v, hn::FirstN(d, count), d, lanes);
  std::array<Lane, hn::MaxLanes(D())> padded;
  hn::StoreU(v, d, padded.data());
  std::memcpy(to, padded.data(), count * sizeof(Lane));
}

template <class T>
HWY_INLINE Vector<T> Load(const T* from, int64_t count) {
  const Tag<T> d;
  const hn::Rebind<uint16_t, Tag<T>> halves;
  if constexpr (!kIsHalf<T>) {
    return LoadRaw(d, from, count);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::RebindToUnsigned<Tag<T>> words;
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(words, LoadRaw(halves, from, count))));
  } else if constexpr (kNativeHalf) {
    const hn::Rebind<hwy::float16_t, Tag<T>> floats;
    return hn::PromoteTo(d, hn::BitCast(floats, LoadRaw(halves, from, count)));
  } else {
    std::array<float, kLanes<T>> lanes{};
    for (int64_t i = 0; i < count; ++i) lanes[i] = Widen(from[i]);
    return hn::LoadU(d, lanes.data());
  }
}

template <class T>
HWY_INLINE void Store(Vector<T> v, T* to, int64_t count) {
  const Tag<T> d;
  const hn::Rebind<uint16_t, Tag<T>> halves;
  if constexpr (!kIsHalf<T>) {
    StoreRaw(v, d, to, count);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::RebindToUnsigned<Tag<T>> words;
    const hn::RebindToSigned<Tag<T>> signed_words;
    const auto bits = hn::BitCast(words, hn::IfThenElse(hn::IsNaN(v), Splat<Vector<T>>(NAN), v));
    const auto to_even = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(bits + hn::Set(words, 0x7FFF) + to_even);
    StoreRaw(hn::DemoteTo(halves, hn::BitCast(signed_words, rounded)), halves, to, count);
  } else if constexpr (kNativeHalf) {
    const hn::Rebind<hwy::float16_t, Tag<T>> floats;
    StoreRaw(hn::BitCast(halves, hn::DemoteTo(floats, v)), halves, to, count);
  } else {
    std::array<float, kLanes<T>> lanes;
    hn::StoreU(v, d, lanes.data());
    for (int64_t i = 0; i < count; ++i) to[i] = ToFloat16(lanes[i]);
  }
}

// Calls `work(i, count)` for each vector of [begin, end). Only the last can be short.
template <class T, class Work>
HWY_INLINE HWY_FLATTEN void ForVectors(int64_t begin, int64_t end, const Work& work) {
  for (; begin + kLanes<T> <= end; begin += kLanes<T>) work(begin, kLanes<T>);
  if (begin < end) work(begin, end - begin);
}

template <class V>
HWY_INLINE V KeepNaN(V x, V otherwise) {
  return hn::IfThenElse(hn::IsNaN(x), x, otherwise);
}

// Valid for x up to 70, which is all that a softmax or a sigmoid needs. That lets it take fewer
// instructions than Highway's Exp.
template <class V>
HWY_INLINE V Exp(V x) {
  const hn::DFromV<V> d;
  if constexpr (sizeof(hn::TFromV<V>) == 8) {
    return KeepNaN(x, hn::Exp(d, x));
  } else {
    // x = n ln 2 + r. Adding `magic` rounds n, and leaves the exponent bits of 2^(n + 24) at the
    // low end. Those 24 are taken off last, so that a subnormal result is rounded once.
    const V magic = Splat<V>(0x1.8p23 + 127 + 24);
    const V shifted = hn::MulAdd(x, Splat<V>(std::numbers::log2e), magic);
    const V n = shifted - magic;
    constexpr double kLn2High = 0x1.62ep-1;  // Short enough that n times it is exact.
    const V r = hn::NegMulAdd(n, Splat<V>(std::numbers::ln2 - kLn2High),
                              hn::NegMulAdd(n, Splat<V>(kLn2High), x));
    V series = Splat<V>(1.0 / 5040);
#pragma GCC unroll 7
    for (const double factorial : {720, 120, 24, 6, 2, 1, 1})
      series = hn::MulAdd(series, r, Splat<V>(1 / factorial));
    const V power =
        hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<decltype(d)>(), shifted)));
    return hn::IfThenZeroElse(x < Splat<V>(-104), series * power) * Splat<V>(0x1p-24);
  }
}

template <class V>
HWY_INLINE V Sigmoid(V x) {
  const V small = Exp(hn::Neg(hn::Abs(x)));
  const V one = Splat<V>(1);
  return hn::IfThenElse(x < Splat<V>(0), small, one) / (one + small);
}

// erfc(|x|), by Abramowitz and Stegun 7.1.26, which is good to 2e-7. `square` is x times x.
template <class V>
HWY_INLINE V ErfcOfSize(V x, V square) {
  const V t = Splat<V>(1) / hn::MulAdd(hn::Abs(x), Splat<V>(0.3275911), Splat<V>(1));
  V series = Splat<V>(1.061405429);
  for (const double term : {-1.453152027, 1.421413741, -0.284496736, 0.254829592}) {
    series = hn::MulAdd(series, t, Splat<V>(term));
  }
  return series * t * Exp(hn::Neg(square));
}

template <class V>
HWY_INLINE V Tanh(V x) {
  return KeepNaN(x, hn::Tanh(hn::DFromV<V>(), x));
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The functions of formula/functions.h on vectors. Included once for each Highway target.
#if defined(LAMINA_CPU_FORMULA_FUNCTIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_FORMULA_FUNCTIONS_INL_H_
#undef LAMINA_CPU_FORMULA_FUNCTIONS_INL_H_
#else
#define LAMINA_CPU_FORMULA_FUNCTIONS_INL_H_
#endif

#include <limits>

#include "backends/cpu/vector-inl.h"
#include "formula/functions.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

using formula::Function;

template <class V>
HWY_NOINLINE V ByLanes(Function function, V a, V b) {
  const hn::DFromV<V> d;
  std::array<hn::TFromV<V>, hn::MaxLanes(hn::DFromV<V>())> left, right;
  hn::StoreU(a, d, left.data());
  hn::StoreU(b, d, right.data());
  for (size_t i = 0; i < left.size(); ++i)
    left[i] = formula::Evaluate(function, left[i], right[i], right[i]);
  return hn::LoadU(d, left.data());
}

// An approximation in fp32, and the lanes for which it holds.
template <class V>
struct Approximation {
  V value;
  hn::Mask<hn::DFromV<V>> holds;
};

template <class V>
HWY_INLINE V Erf(V x) {
  const V square = x * x;
  V taylor = Splat<V>(-1.0 / 1320);
  for (const double term : {1.0 / 216, -1.0 / 42, 1.0 / 10, -1.0 / 3, 1.0})
    taylor = hn::MulAdd(taylor, square, Splat<V>(term));
  const V near_zero = Splat<V>(2 * std::numbers::inv_sqrtpi) * x * taylor;
  const V elsewhere = hn::CopySign(Splat<V>(1) - ErfcOfSize(x, square), x);
  return hn::IfThenElse(square < Splat<V>(0.25), near_zero, elsewhere);
}

template <Function kFunction, class V>
HWY_INLINE Approximation<V> Approximate(V a, V b) {
  const hn::DFromV<V> d;
  const auto within = [](V x, double low, double high) {
    return hn::And(x >= Splat<V>(low), x <= Splat<V>(high));
  };
  constexpr double kLeast = std::numeric_limits<float>::min();
  constexpr double kMost = std::numeric_limits<float>::max() / 2;
  if constexpr (kFunction == Function::kExp) return {Exp(a), a <= Splat<V>(70)};
  if constexpr (kFunction == Function::kExpm1)
    return {hn::Expm1(d, hn::Max(a, Splat<V>(-40))), a <= Splat<V>(70)};
  if constexpr (kFunction == Function::kLog) return {hn::Log(d, a), within(a, kLeast, kMost)};
  if constexpr (kFunction == Function::kLog1p) return {hn::Log1p(d, a), within(a, -0.999, kMost)};
  if constexpr (kFunction == Function::kSin) return {hn::Sin(d, a), within(a, -1e4, 1e4)};
  if constexpr (kFunction == Function::kCos) return {hn::Cos(d, a), within(a, -1e4, 1e4)};
  if constexpr (kFunction == Function::kTanh) return {Tanh(a), hn::Not(hn::IsNaN(a))};
  if constexpr (kFunction == Function::kErf) return {Erf(a), hn::Not(hn::IsNaN(a))};
  if constexpr (kFunction == Function::kSigmoid) return {Sigmoid(a), hn::Not(hn::IsNaN(a))};
  if constexpr (kFunction == Function::kSoftplus)
    return {hn::IfThenElse(a > Splat<V>(20), a, hn::Log1p(d, Exp(a))), hn::Not(hn::IsNaN(a))};
  if constexpr (kFunction == Function::kPow) {
    const V exponent = b * hn::Log(d, a);  // Its rounding error is the result's relative error.
    return {Exp(exponent), hn::And(within(a, kLeast, kMost), within(exponent, -16, 16))};
  }
}

// The C library computes all of fp64, and the lanes of fp32 in which the approximation fails.
template <Function kFunction, class V>
HWY_INLINE V Transcendental(V a, V b) {
  if constexpr (sizeof(hn::TFromV<V>) == 8) {
    return ByLanes(kFunction, a, b);
  } else {
    const auto [value, holds] = Approximate<kFunction>(a, b);
    if (HWY_LIKELY(hn::AllTrue(hn::DFromV<V>(), holds))) return value;
    return hn::IfThenElse(holds, value, ByLanes(kFunction, a, b));
  }
}

template <Function kFunction, class V>
HWY_INLINE V OnVectors(V a, V b, V c) {
  const V zero = Splat<V>(0);
  const V one = Splat<V>(1);
  if constexpr (kFunction == Function::kCopy) {
    return a;
  } else if constexpr (kFunction == Function::kNegate) {
    return hn::Neg(a);
  } else if constexpr (kFunction == Function::kAbs) {
    return hn::Abs(a);
  } else if constexpr (kFunction == Function::kSign) {
    return hn::IfThenElseZero(a > zero, one) - hn::IfThenElseZero(a < zero, one);
  } else if constexpr (kFunction == Function::kFloor) {
    return hn::Floor(a);
  } else if constexpr (kFunction == Function::kSqrt) {
    return hn::Sqrt(a);
  } else if constexpr (kFunction == Function::kRsqrt) {
    return one / hn::Sqrt(a);
  } else if constexpr (kFunction == Function::kAdd) {
    return a + b;
  } else if constexpr (kFunction == Function::kSubtract) {
    return a - b;
  } else if constexpr (kFunction == Function::kMultiply) {
    return a * b;
  } else if constexpr (kFunction == Function::kDivide) {
    return a / b;
  } else if constexpr (kFunction == Function::kMin) {
    return KeepNaN(a, hn::IfThenElse(a < b, a, b));
  } else if constexpr (kFunction == Function::kMax) {
    return KeepNaN(a, hn::IfThenElse(a > b, a, b));
  } else if constexpr (kFunction == Function::kLess) {
    return hn::IfThenElseZero(a < b, one);
  } else if constexpr (kFunction == Function::kLessEqual) {
    return hn::IfThenElseZero(a <= b, one);
  } else if constexpr (kFunction == Function::kEqual) {
    return hn::IfThenElseZero(a == b, one);
  } else if constexpr (kFunction == Function::kNotEqual) {
    return hn::IfThenZeroElse(a == b, one);
  } else if constexpr (kFunction == Function::kWhere) {
    return hn::IfThenElse(a == zero, c, b);
  } else if constexpr (kFunction == Function::kClamp) {
    return OnVectors<Function::kMin>(OnVectors<Function::kMax>(a, b, b), c, c);
  } else {
    return Transcendental<kFunction>(a, b);
  }
}

// It works on whole vectors, so the arrays must have room for the last one. Meanwhile it prefetches
// as many elements from `ahead`, so that the wait for memory overlaps the arithmetic.
template <Function kFunction, class R>
HWY_NOINLINE HWY_FLATTEN void OnArraysAs(const R* a, const R* b, const R* c, R* to, int64_t count,
                                         const R* ahead) {
  const Tag<R> d;
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += kLanes<R>) {
    __builtin_prefetch(ahead + i);
    hn::Store(OnVectors<kFunction>(hn::LoadU(d, a + i), hn::LoadU(d, b + i), hn::LoadU(d, c + i)),
              d, to + i);
  }
}

template <class R>
HWY_INLINE void OnArrays(Function function, const R* a, const R* b, const R* c, R* to,
                         int64_t count, const R* ahead) {
#define LAMINA_LOOP(name, arity, value) OnArraysAs<Function::k##name, R>,
  static constexpr std::array kLoops{LAMINA_FORMULA_FUNCTIONS(LAMINA_LOOP)};
#undef LAMINA_LOOP
  kLoops[static_cast<int>(function)](a, b, c, to, count, ahead);
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

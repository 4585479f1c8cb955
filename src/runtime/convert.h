// One element from any type to any other, on the host.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "lamina/dtype.h"

namespace lamina {

inline float Widen(BFloat16 x) { return std::bit_cast<float>(uint32_t{x.bits} << 16); }

inline float Widen(Float16 x) {
  const uint32_t magnitude = uint32_t{x.bits & 0x7FFFU} << 13;
  // Multiplying rebases the exponent, and normalises subnormals on the way.
  const float value = (x.bits & 0x7C00U) == 0x7C00U ? std::bit_cast<float>(magnitude | 0x7F800000U)
                                                    : std::bit_cast<float>(magnitude) * 0x1p112F;
  return (x.bits & 0x8000U) != 0 ? -value : value;
}

// Both round to nearest, ties to even.
inline BFloat16 ToBFloat16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  const uint32_t rounded = bits + 0x7FFFU + ((bits >> 16) & 1U);
  return {static_cast<uint16_t>(std::isnan(x) ? 0x7FC0U : rounded >> 16)};
}

inline Float16 ToFloat16(float x) {
  const float magnitude = std::fabs(x);
  uint32_t bits = 0x7E00U;     // NaN.
  if (magnitude < 0x1p-14F) {  // Subnormal: at 0.5, a float's last place is a half's last place.
    bits = std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  } else if (magnitude < 65520.0F) {
    const auto wide = std::bit_cast<uint32_t>(magnitude);
    bits = (wide - (112U << 23) + 0xFFFU + ((wide >> 13) & 1U)) >> 13;
  } else if (!std::isnan(x)) {
    bits = 0x7C00U;
  }
  return {static_cast<uint16_t>(bits | (std::signbit(x) ? 0x8000U : 0U))};
}

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// A float that becomes an integer is rounded and clamped, and NaN becomes 0.
template <class To, class From>
To Convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (kIsHalf<From>) {
    return Convert<To>(Widen(x));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return ToFloat16(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return ToBFloat16(static_cast<float>(x));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(x) ? To{0} : static_cast<To>(std::nearbyint(x));
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace lamina

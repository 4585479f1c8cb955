// Element types.
#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace lamina {

enum class DType { kFloat32, kFloat64, kFloat16, kBFloat16, kInt32, kInt64, kUInt8 };

// Storage for the 16-bit types. Blob::As converts to and from them.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

int64_t SizeOf(DType dtype);
bool IsFloating(DType dtype);
std::string_view NameOf(DType dtype);  // "fp32", "int64", ...

template <class T>
constexpr DType DTypeOf() {
  using U = std::remove_const_t<T>;
  if constexpr (std::is_same_v<U, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<U, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<U, Float16>) {
    return DType::kFloat16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return DType::kBFloat16;
  } else if constexpr (std::is_same_v<U, int32_t>) {
    return DType::kInt32;
  } else if constexpr (std::is_same_v<U, int64_t>) {
    return DType::kInt64;
  } else {
    static_assert(std::is_same_v<U, uint8_t>, "no DType stands for this C++ type");
    return DType::kUInt8;
  }
}

}  // namespace lamina

// The element-wise functions that every formula is made of.
#pragma once

#include <cmath>
#include <cstdint>

#include "lamina/step.h"

// Each has a name, a number of arguments, and its value as C++ in a, b and c, which have the type
// R. The plain kernel compiles that text, and so does NVRTC.
// clang-format off
#define LAMINA_FORMULA_FUNCTIONS(F)                          \
  F(Copy, 1, a)                                              \
  F(Negate, 1, -a)                                           \
  F(Abs, 1, fabs(a))                                         \
  F(Sign, 1, R(a > 0) - R(a < 0))                            \
  F(Floor, 1, floor(a))                                      \
  F(Exp, 1, exp(a))                                          \
  F(Expm1, 1, expm1(a))                                      \
  F(Log, 1, log(a))                                          \
  F(Log1p, 1, log1p(a))                                      \
  F(Sqrt, 1, sqrt(a))                                        \
  F(Rsqrt, 1, 1 / sqrt(a))                                   \
  F(Sin, 1, sin(a))                                          \
  F(Cos, 1, cos(a))                                          \
  F(Tanh, 1, tanh(a))                                        \
  F(Erf, 1, erf(a))                                          \
  F(Sigmoid, 1, 1 / (1 + exp(-a)))                           \
  F(Softplus, 1, a > 20 ? a : log1p(exp(a)))                 \
  F(Add, 2, a + b)                                           \
  F(Subtract, 2, a - b)                                      \
  F(Multiply, 2, (a) * (b))                                  \
  F(Divide, 2, a / b)                                        \
  F(Pow, 2, pow(a, b))                                       \
  F(Min, 2, a < b || isnan(a) ? a : b)                       \
  F(Max, 2, a > b || isnan(a) ? a : b)                       \
  F(Less, 2, R(a < b))                                       \
  F(LessEqual, 2, R(a <= b))                                 \
  F(Equal, 2, R(a == b))                                     \
  F(NotEqual, 2, R(a != b))                                  \
  F(Where, 3, a != 0 ? b : c)                                \
  F(Clamp, 3, a < b || isnan(b) ? (b > c || isnan(c) ? c : b) : (a > c || isnan(c) ? c : a))
// clang-format on

namespace lamina::formula {

enum class Function : uint8_t {
#define LAMINA_ENUMERATOR(name, arity, value) k##name,
  LAMINA_FORMULA_FUNCTIONS(LAMINA_ENUMERATOR)
#undef LAMINA_ENUMERATOR
};

struct FunctionInfo {
  int arity;
  const char* text;
};

inline constexpr FunctionInfo kFunctions[] = {
#define LAMINA_INFO(name, arity, value) {arity, #value},
    LAMINA_FORMULA_FUNCTIONS(LAMINA_INFO)
#undef LAMINA_INFO
};

constexpr const FunctionInfo& InfoOf(Function function) {
  return kFunctions[static_cast<int>(function)];
}

template <class R>
LAMINA_HOST_DEVICE R Evaluate(Function function, R a, R b, R c) {
  using std::cos, std::erf, std::exp, std::expm1, std::fabs, std::floor, std::isnan, std::log,
      std::log1p, std::pow, std::sin, std::sqrt, std::tanh;
  switch (function) {
#define LAMINA_CASE(name, arity, value) \
  case Function::k##name:               \
    return value;
    LAMINA_FORMULA_FUNCTIONS(LAMINA_CASE)
#undef LAMINA_CASE
  }
  return a;
}

}  // namespace lamina::formula

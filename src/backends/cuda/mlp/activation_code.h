// An element-wise formula as a stage's activation. The kernels interpret it: a thread has only an
// element or two, and so they need no compiler.
#pragma once

#include <optional>

#include "layers/formula/definition.h"

namespace lamina::cuda::mlp {

// Register 0 holds z, the next ones the params, and then the numbers. Each instruction sets the
// next.
struct alignas(16) ActivationCode {
  static constexpr int kRegisters = 56;
  static constexpr int kMostNumbers = 12;
  static constexpr int kMostParams = 2;

  struct alignas(4) Instruction {
    uint8_t function;
    uint8_t from[3];
  };

  uint8_t numbers, end;                                   // `end` is the number of registers.
  uint8_t y, derivative, param_derivatives[kMostParams];  // The registers of the results.
  float number[kMostNumbers];
  Instruction instructions[kRegisters + 1];  // By the register that they set. One is read ahead.
};

// For `parts` that take rows of this shape to the same. Nothing if they reduce, draw random
// numbers, have a param that varies along any axis but the last, or are too long.
std::optional<ActivationCode> CodeFor(const std::vector<FormulaPart>& parts, const Shape& row);

}  // namespace lamina::cuda::mlp

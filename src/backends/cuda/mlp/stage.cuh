// What the kernels of the stages share.
#pragma once

#include <cuda_pipeline.h>

#include "backends/cuda/kernels/activation.cuh"
#include "backends/cuda/kernels/mma.cuh"
#include "backends/cuda/mlp/kernels.h"
#include "backends/cuda/mlp/operand.h"
#include "formula/functions.h"
#include "runtime/step_random.h"

namespace lamina::cuda::mlp {

using Four = Pack<float, 4>;

// Whether its rows can be read four elements at a time.
__device__ inline bool IsAligned(const Matrix& m) {
  return (m.ld | m.columns) % 4 == 0 && Misalignment(m.data) == 0;
}

// Starts an asynchronous copy of kCount floats to shared memory, or of zeros unless `exists`.
template <int kCount>
__device__ __forceinline__ void FetchOrZero([[maybe_unused]] float* to,
                                            [[maybe_unused]] const float* from,
                                            [[maybe_unused]] bool exists) {
#if __CUDA_ARCH__ >= 800
  const auto address = SharedAddress(to);
  const int bytes = exists ? 4 * kCount : 0;
  if constexpr (kCount == 4) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from),
                 "r"(bytes)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from),
                 "r"(bytes)
                 : "memory");
  }
#endif
}

struct Output {
  float y, derivative;
};

template <Activation::Kind kKind>
__device__ __forceinline__ Output ActivatedAs(const Activation& f, float z) {
  const Function<kKind, float> function{static_cast<float>(f.parameter)};
  const float y = function(0, z);
  return {y, function(0, Activation{kKind, f.parameter}.gradient_reads_input() ? z : y, 1)};
}

// The two usual kinds are tried before the switch, whose jump table would cost a load.
__device__ __forceinline__ Output Activated(const Activation& f, float z) {
  using Kind = Activation::Kind;
  if (f.kind == Kind::kIdentity) return ActivatedAs<Kind::kIdentity>(f, z);
  if (f.kind == Kind::kRelu) return ActivatedAs<Kind::kRelu>(f, z);
  switch (f.kind) {
    case Kind::kIdentity:
    case Kind::kRelu:
      break;
    case Kind::kLeakyRelu:
      return ActivatedAs<Kind::kLeakyRelu>(f, z);
    case Kind::kSigmoid:
      return ActivatedAs<Kind::kSigmoid>(f, z);
    case Kind::kTanh:
      return ActivatedAs<Kind::kTanh>(f, z);
    case Kind::kScaledTanh:
      return ActivatedAs<Kind::kScaledTanh>(f, z);
    case Kind::kSoftRelu:
      return ActivatedAs<Kind::kSoftRelu>(f, z);
    case Kind::kSoftReluByOutput:
      return ActivatedAs<Kind::kSoftReluByOutput>(f, z);
    case Kind::kGelu:
      return ActivatedAs<Kind::kGelu>(f, z);
  }
  return {NAN, NAN};
}

// What dropout multiplies an element by.
__device__ __forceinline__ float DropScale(const Stage& stage, const StepInfo& step, int row,
                                           int column) {
  const float draw = DrawsOf(stage.random, step, stage.row_size).Uniform(row * stage.out + column);
  return draw < stage.drop_ratio ? 0 : stage.kept_scale;
}

// Brings a stage's formula into the L1 cache. It may come before the wait for the previous kernel.
__device__ __forceinline__ void PrefetchCode(const Stage& stage) {
  constexpr int kSector = 32;
  if (stage.code == nullptr || threadIdx.x * kSector >= sizeof(ActivationCode)) return;
  const char* sector = reinterpret_cast<const char*>(stage.code) + threadIdx.x * kSector;
  asm volatile("{ .reg .b32 unused; ld.global.nc.b32 unused, [%0]; }" ::"l"(sector));
}

// The same as OutputOf, by the stage's formula. It stores the derivatives by the params.
__device__ __noinline__ inline Output Interpret(const Stage& stage, const StepInfo& step, int row,
                                                int column, float z) {
  const ActivationCode& code = *stage.code;
  const bool real = !stage.has_padding || row * stage.out < step.rows * stage.row_size;
  float registers[ActivationCode::kRegisters];
  registers[0] = z;
  for (int p = 0; p < stage.code_params; ++p)
    registers[1 + p] = stage.params[p][stage.param_sizes[p] > 1 ? column : 0];
  const int first_number = 1 + stage.code_params;
#pragma unroll
  for (int n = 0; n < ActivationCode::kMostNumbers; ++n)
    registers[first_number + n] = code.number[n];
  const int end = code.end;
  int next = first_number + code.numbers;
  ActivationCode::Instruction instruction = code.instructions[next];
#pragma unroll 1
  for (; next < end; ++next) {
    const auto [function, from] = instruction;
    instruction = code.instructions[next + 1];
    const float a = registers[from[0]];
    const float b = registers[from[1]];
    // The usual functions are tried before the switch, whose jump table would cost a load.
    using formula::Function;
    const auto kind = static_cast<Function>(function);
    const bool multiplies = kind == Function::kMultiply;
    if (multiplies || kind == Function::kAdd || kind == Function::kSubtract) {
      registers[next] = multiplies ? a * b : kind == Function::kAdd ? a + b : a - b;
    } else {
      registers[next] = formula::Evaluate(kind, a, b, registers[from[2]]);
    }
  }
  const float scale = stage.drop_ratio == 0 ? 1 : DropScale(stage, step, row, column);
  const auto result = [&](int index) { return real ? scale * registers[index] : 0; };
  for (int p = 0; p < stage.code_params; ++p)
    stage.param_derivatives(p)[row * stage.dz_ld() + column] = result(code.param_derivatives[p]);
  return {result(code.y), result(code.derivative)};
}

// An element of y, and its activation derivative.
__device__ __forceinline__ Output OutputOf(const Stage& stage, const StepInfo& step, int row,
                                           int column, float z) {
  if (stage.code != nullptr) return Interpret(stage, step, row, column, z);
  const auto [y, derivative] = Activated(stage.activation, z);
  if (stage.drop_ratio == 0) return {y, derivative};
  const float scale = DropScale(stage, step, row, column);
  return {y * scale, derivative * scale};
}

}  // namespace lamina::cuda::mlp

// What the kernels of the stages share.
#pragma once

#include <cuda_pipeline.h>

#include "backends/cuda/kernels/activation.cuh"
#include "backends/cuda/kernels/mma.cuh"
#include "backends/cuda/mlp/kernels.h"
#include "backends/cuda/mlp/operand.h"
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

// Element `index` of y, and its activation derivative.
__device__ __forceinline__ Output OutputOf(const Stage& stage, const StepInfo& step, int index,
                                           float z) {
  const auto [y, derivative] = Activated(stage.activation, z);
  if (stage.drop_ratio == 0) return {y, derivative};
  const float draw = DrawsOf(stage.random, step, stage.row_size).Uniform(index);
  const float scale = draw < stage.drop_ratio ? 0 : stage.kept_scale;
  return {y * scale, derivative * scale};
}

}  // namespace lamina::cuda::mlp

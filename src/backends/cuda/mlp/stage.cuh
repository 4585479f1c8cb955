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

// What dropout multiplies element `index` of y by.
__device__ __forceinline__ float DropScale(const Stage& stage, const StepInfo& step, int index) {
  const float draw = DrawsOf(stage.random, step, stage.row_size).Uniform(index);
  return draw < stage.drop_ratio ? 0 : stage.kept_scale;
}

// Element `index` of y, and its activation derivative.
__device__ __forceinline__ Output OutputOf(const Stage& stage, const StepInfo& step, int index,
                                           float z) {
  const auto [y, derivative] = Activated(stage.activation, z);
  if (stage.drop_ratio == 0) return {y, derivative};
  const float scale = DropScale(stage, step, index);
  return {y * scale, derivative * scale};
}

// What LinkedFormulas writes. It returns y, and its derivatives by z and by each param.
extern "C" __device__ float4 lamina_activate(int formula, float z, float param0, float param1);

// Starts to bring a stage's formula and its params into the caches. Call it before the wait for the
// previous kernel.
__device__ __forceinline__ void Prefetch(const StageFormula& formula) {
  constexpr int kLine = 32;
  for (int p = 0; p < kMostFormulaParams; ++p) {
    if (kLine * threadIdx.x >= formula.param_sizes[p]) continue;
    asm volatile("prefetch.global.L1 [%0];" ::"l"(formula.params[p] + kLine * threadIdx.x));
  }
  if (formula.exists()) lamina_activate(formula.number, 0, 0, 0);
}

// The same as OutputOf, by the stage's formula, given the number of the batch's rows that are not
// padding. It also stores the derivatives by the params. A row of padding gets zeros.
__device__ __forceinline__ Output FormulaOutputOf(const Stage& stage, const StepInfo& step,
                                                  int64_t real_rows, int row, int column, float z) {
  const StageFormula& formula = stage.formula;
  const int index = row * stage.out + column;
  const auto param = [&](int p) {
    return p < formula.param_count ? formula.params[p][formula.param_sizes[p] > 1 ? column : 0] : 0;
  };
  const float4 results = lamina_activate(formula.number, z, param(0), param(1));
  float scale = 1;
  if (stage.drop_ratio != 0) [[unlikely]]
    scale = DropScale(stage, step, index);
  const bool real = !formula.has_padding || index < real_rows * stage.row_size;
  const auto kept = [&](float result) { return real ? scale * result : 0; };
  const int at = row * stage.dz_ld() + column;
  if (formula.param_count > 0) stage.param_derivatives(0)[at] = kept(results.z);
  if (formula.param_count > 1) stage.param_derivatives(1)[at] = kept(results.w);
  return {kept(results.x), kept(results.y)};
}

// Launches a kernel of linked_kernels.cu.
template <class Arguments>
void LaunchLinked(const Batch& batch, const std::string& name, const Grid& grid,
                  Arguments arguments) {
  DependentLaunch dependency;
  void* addresses[] = {&dependency, &arguments};
  // TF32 has rounded z already, by far more than the approximations would.
  LaunchLoaded(batch.formulas->Kernel(*batch.device, name, !batch.tf32x3), *batch.device, grid,
               addresses);
}

}  // namespace lamina::cuda::mlp

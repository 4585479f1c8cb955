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

// Starts to bring a formula's params into the L1 cache.
__device__ __forceinline__ void PrefetchParams(const StageFormula& formula) {
  constexpr int kLine = 32;
  for (int p = 0; p < kMostFormulaParams; ++p) {
    if (kLine * threadIdx.x >= formula.param_sizes[p]) continue;
    asm volatile("prefetch.global.L1 [%0];" ::"l"(formula.params[p] + kLine * threadIdx.x));
  }
}

// A stage's formula, for one column of y. Without kLinked it does nothing, so that a kernel which
// is not linked to any formulas can name it.
template <bool kLinked>
class ColumnFormula {
 public:
  __device__ ColumnFormula(const Stage& stage, const StepInfo& step, int column)
      : stage_(stage), step_(step), column_(column) {
    if constexpr (kLinked) {
      const StageFormula& formula = stage.formula;
      real_elements_ = formula.has_padding ? step.rows * stage.row_size : INT64_MAX;
      for (int p = 0; p < kMostFormulaParams; ++p) {
        if (formula.param_sizes[p] > 0)
          params_[p] = formula.params[p][formula.param_sizes[p] > 1 ? column : 0];
      }
    }
  }

  // It also stores the derivatives by the params. A row of padding gets zeros.
  __device__ Output OutputOf([[maybe_unused]] int row, [[maybe_unused]] float z) const {
    float4 results{};
    if constexpr (kLinked) {
      const int index = row * stage_.out + column_;
      if (index < real_elements_)
        results = lamina_activate(stage_.formula.number, z, params_[0], params_[1]);
      if (stage_.drop_ratio != 0) {
        const float scale = DropScale(stage_, step_, index);
        results = {scale * results.x, scale * results.y, scale * results.z, scale * results.w};
      }
      for (int p = 0; p < kMostFormulaParams; ++p) {
        if (stage_.formula.param_sizes[p] > 0)
          stage_.param_derivatives(p)[row * stage_.dz_ld() + column_] =
              p == 0 ? results.z : results.w;
      }
    }
    return {results.x, results.y};
  }

 private:
  const Stage& stage_;
  const StepInfo& step_;
  int column_;
  int64_t real_elements_ = 0;
  float params_[kMostFormulaParams]{};
};

// Launches a kernel of linked_kernels.cu.
template <class Arguments>
void LaunchLinked(const Batch& batch, const std::string& name, const Grid& grid,
                  Arguments arguments) {
  DependentLaunch dependency;
  void* addresses[] = {&dependency, &arguments};
  LaunchLoaded(batch.formulas->Kernel(*batch.device, name), *batch.device, grid, addresses);
}

}  // namespace lamina::cuda::mlp

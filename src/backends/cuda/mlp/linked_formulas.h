// Element-wise formulas as the activations of stages. NVRTC compiles them into one small function,
// and nvJitLink links that to the kernels of linked_kernels.cu, which nvcc has compiled.
#pragma once

#include <cuda.h>

#include <optional>
#include <string>
#include <vector>

#include "layers/formula/definition.h"
#include "runtime/gpu_device.h"

namespace lamina::cuda::mlp {

inline constexpr int kMostFormulaParams = 2;

// The formulas of one fused layer.
class LinkedFormulas {
 public:
  // Adds `parts` as one formula, and returns its number. It declines them if they change the shape
  // of a row, reduce or draw random numbers, if they have too many params or one that varies along
  // any axis but the last, or if this machine cannot link.
  std::optional<int> Add(Device& device, const std::vector<FormulaPart>& parts, const Shape& row);
  bool empty() const { return bodies_.empty(); }

  // A kernel of linked_kernels.cu. The first call links, and must come before any graph capture.
  // `approximates` is as in CompileTarget.
  CUfunction Kernel(Device& device, const std::string& name, bool approximates) const;

 private:
  std::vector<std::string> bodies_;  // As CUDA statements.
};

}  // namespace lamina::cuda::mlp

// The fused kernels that train an MLP (a chain of inner products) in fp32. They are for batches so
// small that a step is bound by latency or by reading the weights. All pointers are to device
// memory.
#pragma once

#include <span>

#include "backends/cuda/mlp/linked_formulas.h"
#include "lamina/random.h"
#include "ops/activation.h"
#include "ops/cross_entropy.h"
#include "ops/update.h"
#include "runtime/gpu_spec.h"

namespace lamina::cuda::mlp {

// The description of all stages must fit in a kernel's 4 kB of arguments.
inline constexpr int kMostStages = 7;
inline constexpr int kMostParams = 2 * kMostStages;
// The rows of each block of the fused head and loss. Each block has its own slot of each metric.
inline constexpr int kHeadRows = 8;
inline constexpr int kMostRows = kHeadRows * kMetricSlots;

// Where a stage's backward pass puts dz W.
struct SourceGradient {
  float* to = nullptr;  // Null if the gradient is not wanted.
  int ld = 0;
  // Multiply by what `to` holds: the previous stage's activation derivatives.
  bool multiplies = false;
  float* unmultiplied = nullptr;  // If it is set, it gets the gradient from before that product.
};

// A formula that takes the place of a stage's activation.
struct StageFormula {
  LAMINA_HOST_DEVICE bool exists() const { return number >= 0; }

  int number = -1;  // Among the layer's LinkedFormulas.
  int param_count = 0;
  int param_sizes[kMostFormulaParams]{};  // Each is 1 or the stage's `out`, or 0 if it is absent.
  const float* params[kMostFormulaParams]{};
  int plane = 0;  // The size of the stage's dz.
  bool has_padding = true;
};

// y = dropout(f(x W' + b)), where W is [out, in].
struct Stage {
  int in = 0;
  int out = 0;
  Activation activation{};
  float drop_ratio = 0;
  float kept_scale = 1;
  Random random{0};
  int64_t row_size = 0;  // The elements of y in one row of the batch.

  const float* x = nullptr;
  float* weight = nullptr;
  float* bias = nullptr;  // May be null.
  float* y = nullptr;
  // The forward pass stores the activation derivative dy/dz here, and the backward pass multiplies
  // that by the gradient of y, which gives the gradient of z.
  float* dz = nullptr;
  StageFormula formula{};

  // The leading dimension of dz, padded so that its rows are aligned.
  LAMINA_HOST_DEVICE int dz_ld() const { return (out + 3) & ~3; }
  LAMINA_HOST_DEVICE SourceGradient derivatives() const {
    return {dz, dz_ld(), true, formula.param_count > 0 ? dz + formula.plane : nullptr};
  }
  // If the activation has params, more planes of the size of dz follow it: the gradient of y, and
  // then the derivative of y by each param.
  int planes() const { return formula.param_count > 0 ? 2 + formula.param_count : 1; }
  LAMINA_HOST_DEVICE float* param_derivatives(int param) const {
    return dz + (2 + param) * formula.plane;
  }
};

// What all the kernels of a step share.
struct Batch {
  Device* device;
  int rows;
  bool tf32x3;  // Use 3xTF32; see WarpSums.
  const StepRecord* step;
  const LinkedFormulas* formulas;  // On the host.
};

// Whether the card has the instructions and the shared memory for these kernels.
bool RunsOn(const GpuSpec& card);

void Forward(const Batch& batch, const Stage& stage);
void Backward(const Batch& batch, const Stage& stage, SourceGradient dx);
// Multiplies the last stage's activation derivatives by the gradient of its output.
void StartBackward(const Batch& batch, const Stage& stage, const float* dy);

// The fused head and loss. Rows do not depend on each other, so a block that holds the weights of
// the last stages (the head) in shared memory can take a few rows forward through them, through the
// loss, and back. HeadLength returns how many stages fit.
int HeadLength(Device& device, std::span<const Stage> stages);
void RunHeadAndLoss(const Batch& batch, std::span<const Stage> stages, const CrossEntropyOp& loss,
                    SourceGradient dx);

// Where a param's gradient goes.
struct Target {
  float* gradient = nullptr;  // If it is null, the param is updated.
  UpdateChunk chunk{};
};

// The fused weight gradient and update. `targets` has an entry for each param, in order. `update`
// is null if no param is updated.
void GradientsAndUpdate(const Batch& batch, std::span<const Stage> stages,
                        std::span<const Target> targets, const UpdateTask* update);

}  // namespace lamina::cuda::mlp

// The kernels of a chain of inner products in training, in fp32, on batches so small that a step is
// bound by latency or by reading the weights. Pointers are the device's.
#pragma once

#include <span>

#include "lamina/random.h"
#include "ops/activation.h"
#include "ops/cross_entropy.h"
#include "ops/update.h"
#include "runtime/gpu_spec.h"

namespace lamina::cuda::mlp {

// So that their description fits a kernel's 4 kB of arguments.
inline constexpr int kMostStages = 7;
inline constexpr int kHeadRows = 8;  // For each block, which has a slot of each metric.
inline constexpr int kMostRows = kHeadRows * kMetricSlots;

// Where a stage's backward pass puts dz W.
struct SourceGradient {
  float* to = nullptr;  // Null if it is not wanted.
  int ld = 0;
  bool multiplies = false;  // What is there already: the slopes of the stage before.
};

// y = dropout(f(x W' + b)), where W is [out, in].
struct Stage {
  int in = 0;
  int out = 0;
  Activation activation{};
  float drop_ratio = 0;
  float kept_scale = 1;
  Random random{0};
  int64_t row_size = 0;  // Of y, in a row of the batch.

  const float* x = nullptr;
  float* weight = nullptr;
  float* bias = nullptr;  // May be null.
  float* y = nullptr;
  // The forward pass leaves dy/dz here, and the backward pass multiplies it into the gradient of z.
  float* dz = nullptr;

  // So that its rows are aligned.
  LAMINA_HOST_DEVICE int dz_ld() const { return (out + 3) & ~3; }
  LAMINA_HOST_DEVICE SourceGradient derivatives() const { return {dz, dz_ld(), true}; }
};

// What all the kernels of a step share.
struct Batch {
  Device* device;
  int rows;
  bool tf32x3;  // As in WarpSums.
  const StepRecord* step;
};

// Whether the card has the instructions and the shared memory for these kernels.
bool RunsOn(const GpuSpec& card);

void Forward(const Batch& batch, const Stage& stage);
void Backward(const Batch& batch, const Stage& stage, SourceGradient dx);
// Multiplies the last stage's slopes by the gradient of its output.
void StartBackward(const Batch& batch, const Stage& stage, const float* dy);

// Rows do not depend on each other, so a block that holds the weights of the last stages takes a
// few rows through them, through the loss, and back. This is how many of those it can hold.
int HeadLength(Device& device, std::span<const Stage> stages);
void RunHeadAndLoss(const Batch& batch, std::span<const Stage> stages, const CrossEntropyOp& loss,
                    SourceGradient dx);

// What becomes of a param's gradient.
struct Target {
  float* gradient = nullptr;  // If it is null, the param is updated.
  UpdateChunk chunk{};
};

// The gradients of all params, which have a target each, in order. `update` is null if no param is
// updated.
void GradientsAndUpdate(const Batch& batch, std::span<const Stage> stages,
                        std::span<const Target> targets, const UpdateTask* update);

}  // namespace lamina::cuda::mlp

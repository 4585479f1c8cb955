// A direct convolution on the GEMM microkernel, fused with the ReLU and the pooling that follow it.
// A thread takes one image at a time through all three, so the intermediate results stay in its
// cache, and no im2col copy is made.
#pragma once

#include <optional>

#include "ops/pooling.h"

namespace lamina::cpu {

// Channels are stored last. There is one group, and no dilation.
struct DirectConvolution {
  Window window;
  int64_t filters = 0;
  bool rectifies = false;
  std::optional<PoolingTask> pooling{};
  int64_t workers = 1;  // Each takes a range of the images, and has its own part of the scratch.

  int64_t patch() const { return window.taps() * window.channels; }
  // The number of elements in one image's output, after the pooling.
  int64_t output_size() const {
    return (pooling ? pooling->window : window).out_pixels() * filters;
  }
  int64_t ScratchFloats(bool trains) const;
};

// A null pointer means that the operand does not exist, or that the result is not wanted.
struct DirectOperands {
  const float *x = nullptr, *weight = nullptr, *bias = nullptr;
  float* y = nullptr;
  int32_t* argmax = nullptr;  // As in PoolingOp.
  float* scratch = nullptr;
  const float* dy = nullptr;
  float *dx = nullptr, *weight_grad = nullptr, *bias_grad = nullptr;
};

void Convolve(const DirectConvolution& task, const DirectOperands& operands);
// It reads y only if the task includes a ReLU.
void ConvolveGradient(const DirectConvolution& task, const DirectOperands& operands);

}  // namespace lamina::cpu

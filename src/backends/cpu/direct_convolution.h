// A convolution in tiles, with the ReLU and the pooling that follow it. A thread takes one image at
// a time through all three, so nothing between them leaves its cache, and no window is copied.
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
  int64_t workers = 1;  // Each takes a run of the images, and has a part of the scratch.

  int64_t patch() const { return window.taps() * window.channels; }
  // Of one image, after the pooling.
  int64_t output_size() const {
    return (pooling ? pooling->window : window).out_pixels() * filters;
  }
  int64_t ScratchFloats(bool trains) const;
};

// What is null is not there, or not wanted.
struct DirectOperands {
  const float *x = nullptr, *weight = nullptr, *bias = nullptr;
  float* y = nullptr;
  int32_t* argmax = nullptr;  // As in PoolingOp.
  float* scratch = nullptr;
  const float* dy = nullptr;
  float *dx = nullptr, *weight_grad = nullptr, *bias_grad = nullptr;
};

void Convolve(const DirectConvolution& task, const DirectOperands& operands);
// It reads y only if the task rectifies.
void ConvolveGradient(const DirectConvolution& task, const DirectOperands& operands);

}  // namespace lamina::cpu

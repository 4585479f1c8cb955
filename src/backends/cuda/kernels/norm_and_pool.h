// A batch norm, perhaps a ReLU, and max pooling, with no tensor between them. The norm keeps or
// reverses the order of each channel's values, so the pooling can choose among those of x, and only
// the chosen ones are normalised. They alone have a gradient of their own.
#pragma once

#include "ops/batch_norm.h"
#include "ops/pooling.h"

namespace lamina::cuda {

struct NormAndPool {
  // Its y and dy are those of the pooling.
  BatchNormTask norm;
  PoolingTask pooling;
  // Like y: the values of x that were chosen, and in bytes their taps. They may be empty.
  Blob chosen, argmax;

  void Run() const;
  void RunGradient() const;
};

}  // namespace lamina::cuda

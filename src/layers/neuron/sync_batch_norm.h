// Synchronised batch norm, which normalises over the rows of all ranks. It runs the usual kernels
// in two halves, and between them all-reduces two numbers for each channel.
#pragma once

#include "lamina/layer.h"
#include "ops/batch_norm.h"

namespace lamina {

class SyncBatchNorm {
 public:
  SyncBatchNorm(SetupContext& net, int64_t channels);

  void Forward(const BatchNormTask& task, const Pass& pass) const;
  void Backward(BatchNormTask task, const Pass& pass) const;

 private:
  int pairs_, moments_;  // Buffers of [2, channels], in the master dtype and in fp64.
};

}  // namespace lamina

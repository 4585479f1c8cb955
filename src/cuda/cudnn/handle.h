#pragma once

#include <cudnn.h>

#include "cuda/status.h"
#include "lamina/dtype.h"

namespace lamina::cuda {

void Check(cudnnStatus_t status, const char* doing);

// The device's cuDNN handle, which works on its stream. The first use must come before any capture.
cudnnHandle_t CudnnOf(Device& device);

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
// Of a dense NCHW tensor, which must have fewer than 2^31 elements.
TensorDescriptor DescribeTensor(DType dtype, int n, int c, int h, int w);

}  // namespace lamina::cuda

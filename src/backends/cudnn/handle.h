#pragma once

#include <cudnn.h>

#include "backends/cuda/status.h"
#include "lamina/dtype.h"
#include "lamina/layer.h"

namespace lamina::cuda {

void Check(cudnnStatus_t status, const char* doing);

// The device's cuDNN handle, which works on its stream. The first use must come before any capture.
cudnnHandle_t CudnnOf(Device& device);

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
inline constexpr int64_t kMostElements = INT32_MAX;  // In one tensor.

TensorDescriptor DescribeTensor(DType dtype, int n, int c, int h, int w,
                                cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW);

cudnnDataType_t CudnnType(DType dtype);

// 0 or 1, as an alpha or a beta: a double for fp64, and a float for every other type.
const void* Scalar(DType dtype, bool one);

void WarnOfNoEngine(SetupContext& net);

}  // namespace lamina::cuda

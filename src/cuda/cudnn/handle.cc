#include "cuda/cudnn/handle.h"

#include <map>
#include <mutex>

#include "core/fail.h"
#include "lamina/plugin.h"

namespace lamina::cuda {
namespace {

cudnnDataType_t CudnnType(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return CUDNN_DATA_FLOAT;
    case DType::kFloat64:
      return CUDNN_DATA_DOUBLE;
    case DType::kFloat16:
      return CUDNN_DATA_HALF;
    case DType::kBFloat16:
      return CUDNN_DATA_BFLOAT16;
    default:
      Fail("cuDNN does not compute in {}", NameOf(dtype));
  }
}

}  // namespace

void Check(cudnnStatus_t status, const char* doing) {
  if (status != CUDNN_STATUS_SUCCESS) {
    FailRun("cuDNN failed in {}: {}", doing, cudnnGetErrorString(status));
  }
}

cudnnHandle_t CudnnOf(Device& device) {
  static std::mutex mutex;
  static std::map<Device*, cudnnHandle_t> handles;  // Each lasts as long as its device.
  const std::lock_guard lock(mutex);
  cudaStream_t stream = StreamOf(device);
  cudnnHandle_t& handle = handles[&device];
  if (handle == nullptr) {
    Check(cudnnCreate(&handle), "cudnnCreate");
    Check(cudnnSetStream(handle, stream), "cudnnSetStream");
  }
  return handle;
}

TensorDescriptor DescribeTensor(DType dtype, int n, int c, int h, int w) {
  cudnnTensorDescriptor_t made = nullptr;
  Check(cudnnCreateTensorDescriptor(&made), "cudnnCreateTensorDescriptor");
  TensorDescriptor descriptor(made);
  Check(cudnnSetTensor4dDescriptor(made, CUDNN_TENSOR_NCHW, CudnnType(dtype), n, c, h, w),
        "cudnnSetTensor4dDescriptor");
  return descriptor;
}

}  // namespace lamina::cuda

#include "backends/cudnn/handle.h"

#include <map>
#include <mutex>

#include <array>
#include "base/fail.h"
#include "base/log.h"
#include "lamina/plugin.h"

namespace lamina::cuda {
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
  if (handle == nullptr) Check(cudnnCreate(&handle), "cudnnCreate");
  Check(cudnnSetStream(handle, stream), "cudnnSetStream");
  return handle;
}

TensorDescriptor DescribeTensor(DType dtype, int n, int c, int h, int w,
                                cudnnTensorFormat_t format) {
  cudnnTensorDescriptor_t made = nullptr;
  Check(cudnnCreateTensorDescriptor(&made), "cudnnCreateTensorDescriptor");
  TensorDescriptor descriptor(made);
  Check(cudnnSetTensor4dDescriptor(made, format, CudnnType(dtype), n, c, h, w),
        "cudnnSetTensor4dDescriptor");
  return descriptor;
}

const void* Scalar(DType dtype, bool one) {
  static constexpr std::array kDoubles{0.0, 1.0};
  static constexpr std::array kFloats{0.0F, 1.0F};
  if (dtype == DType::kFloat64) return &kDoubles.at(one ? 1 : 0);
  return &kFloats.at(one ? 1 : 0);
}

void WarnOfNoEngine(SetupContext& net) {
  net.AddNote("by Lamina's own kernels");
  Warn("layer \"{}\": cuDNN cannot compute it on {} in {}, so Lamina's own kernels do",
       net.layer_name(), net.source(0).shape.ToString(), NameOf(net.dtype()));
}

}  // namespace lamina::cuda

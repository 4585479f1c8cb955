// Checking the CUDA runtime's statuses, and owning the handles of NVIDIA's libraries.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <type_traits>

#include "lamina/device.h"
#include "lamina/error.h"

namespace lamina::cuda {

inline void Check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // So that the next launch is not blamed for it.
  throw RunError(std::string("CUDA failed in ") + doing + ": " + cudaGetErrorString(status));
}

inline cudaStream_t StreamOf(Device& device) { return static_cast<cudaStream_t>(device.stream()); }

// A destructor can do nothing about a failure, and the next checked call reports a broken device.
template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace lamina::cuda

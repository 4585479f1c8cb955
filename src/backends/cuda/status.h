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
  cudaGetLastError();  // Clears the error, so that the next launch does not report it.
  throw RunError(std::string("CUDA failed in ") + doing + ": " + cudaGetErrorString(status));
}

inline cudaStream_t StreamOf(Device& device) { return static_cast<cudaStream_t>(device.stream()); }

// Makes all later work on `follower` wait for the work that is enqueued on `leader` so far.
inline void Follow(cudaStream_t follower, cudaStream_t leader, cudaEvent_t event) {
  Check(cudaEventRecord(event, leader), "cudaEventRecord");
  Check(cudaStreamWaitEvent(follower, event), "cudaStreamWaitEvent");
}

// A destructor can do nothing about a failure, and the next checked call reports a broken device.
template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};
template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

// A lower number is a higher priority.
inline Owned<cudaStream_t, cudaStreamDestroy> NewStream(int priority = 0) {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority), "cudaStreamCreate");
  return Owned<cudaStream_t, cudaStreamDestroy>(stream);
}

inline Owned<cudaEvent_t, cudaEventDestroy> NewEvent() {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
  return Owned<cudaEvent_t, cudaEventDestroy>(event);
}

}  // namespace lamina::cuda

// The few functions of CUDA's driver API that the runtime API does not offer.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include "base/fail.h"

// A pointer to the function, or null. The CUDA runtime has already loaded the driver. The runtime's
// own call for looking up a driver function differs between versions, so it is not used.
#define LAMINA_DRIVER_FUNCTION(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #name))

// Calls the function, and throws RunError if it fails.
#define LAMINA_CALL_DRIVER(name, ...)                           \
  [&] {                                                         \
    static const auto kFunction = LAMINA_DRIVER_FUNCTION(name); \
    ::lamina::cuda::CheckDriver(kFunction(__VA_ARGS__), #name); \
  }()

namespace lamina::cuda {

inline void CheckDriver(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  const char* message = "unknown error";
  LAMINA_DRIVER_FUNCTION(cuGetErrorString)(result, &message);
  FailRun("CUDA failed in {}: {}", doing, message);
}

}  // namespace lamina::cuda

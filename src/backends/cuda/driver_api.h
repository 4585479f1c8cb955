// The few functions of CUDA's driver API that the runtime API does not offer.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

// A pointer to the function, or null. The CUDA runtime has already loaded the driver. The runtime's
// own call for looking up a driver function differs between versions, so it is not used.
#define LAMINA_DRIVER_FUNCTION(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), #name))

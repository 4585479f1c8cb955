// Stands in for libcuda.so.1, where kernels that were compiled at run time are loaded and launched.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "runtime/gpu_spec.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

CUresult cuModuleLoadData(CUmodule* module, const void* code) {
  static char loaded;
  *module = reinterpret_cast<CUmodule>(&loaded);
  return *static_cast<const char*>(code) != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) {
  *value = lamina::GpuSpec::kStaticSharedBytes;
  return CUDA_SUCCESS;
}

// The mock of the runtime records the launch.
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction, void** arguments, void**) {
  const cudaLaunchConfig_t same{
      .gridDim = config->gridDimX,
      .blockDim = {config->blockDimX, config->blockDimY, config->blockDimZ},
      .dynamicSmemBytes = config->sharedMemBytes,
      .stream = config->hStream,
      .attrs = reinterpret_cast<cudaLaunchAttribute*>(config->attrs),
      .numAttrs = config->numAttrs};
  cudaLaunchKernelExC(&same, nullptr, arguments);
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction*, CUmodule, const char*) { return CUDA_SUCCESS; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

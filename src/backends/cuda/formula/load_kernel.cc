#include "backends/cuda/formula/load_kernel.h"

#include <map>
#include <mutex>

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/driver_api.h"

namespace lamina::cuda {

int RealCapability(Device& device) {
  StreamOf(device);  // It makes the card current.
  int index = 0;
  Check(cudaGetDevice(&index), "cudaGetDevice");
  const auto attribute = [&](cudaDeviceAttr which) {
    int value = 0;
    Check(cudaDeviceGetAttribute(&value, which, index), "cudaDeviceGetAttribute");
    return value;
  };
  return 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
         attribute(cudaDevAttrComputeCapabilityMinor);
}

CUfunction LoadKernel(Device& device, const std::string& source, const std::string& name,
                      const std::function<std::string()>& compile) {
  static std::mutex mutex;
  static std::map<std::pair<const Device*, std::string>, CUmodule> modules;
  const std::lock_guard lock(mutex);
  StreamOf(device);  // It makes the card current.
  CUmodule& module = modules[{&device, source}];
  if (module == nullptr) LAMINA_CALL_DRIVER(cuModuleLoadData, &module, compile().c_str());
  CUfunction kernel = nullptr;
  LAMINA_CALL_DRIVER(cuModuleGetFunction, &kernel, module, name.c_str());
  return kernel;
}

}  // namespace lamina::cuda

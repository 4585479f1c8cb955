#include <dlfcn.h>

#include <charconv>
#include <string_view>

#include "core/fail.h"
#include "core/log.h"
#include "core/module.h"
#include "lamina/device.h"

namespace lamina {
namespace {

// Asked first, because loading the CUDA module maps hundreds of megabytes of libraries.
bool HasNvidiaDriver() { return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr; }

Device& OpenGpu(int index) {
  if (!HasNvidiaDriver()) Fail("no NVIDIA driver is installed (libcuda.so.1 was not found)");
  LoadOwnModule("cuda");
  return Registry::Global().Create<Backend>("gpu", DeviceKind::kGpu)->Open(index);
}

int GpuIndex(std::string_view name) {
  if (name == "gpu") return 0;
  if (name.starts_with("gpu:")) {
    int index = -1;
    const char* end = name.data() + name.size();
    const char* stop = std::from_chars(name.data() + 4, end, index).ptr;
    if (index >= 0 && stop == end) return index;
    if (index >= 0 && *stop == ',') Fail("\"{}\" names several GPUs, and a run uses one", name);
  }
  Fail("unknown device \"{}\"; the choices are: auto, cpu, gpu, gpu:N", name);
}

}  // namespace

Device& OpenDevice(const std::string& name) {
  if (name == "cpu" || (name == "auto" && !HasNvidiaDriver())) return Cpu();
  const int index = name == "auto" ? 0 : GpuIndex(name);
  try {
    return OpenGpu(index);
  } catch (const Error& error) {
    if (name != "auto") {
      Fail("{} was asked for, but {}. --device cpu runs on the CPU", name, error.what());
    }
    Warn("running on the CPU, because {}", error.what());
    return Cpu();
  }
}

}  // namespace lamina

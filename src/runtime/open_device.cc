#include <dlfcn.h>

#include <charconv>
#include <string_view>

#include "base/fail.h"
#include "base/log.h"
#include "lamina/device.h"
#include "runtime/gpu_spec.h"
#include "runtime/module.h"

namespace lamina {
namespace {

// Asked first, because loading the CUDA module maps hundreds of megabytes of libraries.
bool HasNvidiaDriver() { return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr; }

std::unique_ptr<Backend> GpuBackend() {
  if (Registry::Global().Find<Backend>("gpu", DeviceKind::kGpu) == nullptr) {
    if (!HasNvidiaDriver()) Fail("no NVIDIA driver is installed (libcuda.so.1 was not found)");
    LoadCudaModule();
  }
  return Registry::Global().Create<Backend>("gpu", DeviceKind::kGpu);
}

}  // namespace

int CountGpus() {
  try {
    return GpuBackend()->Count();
  } catch (const Error&) {
    return 0;
  }
}

std::vector<int> GpusIn(std::string_view device) {
  std::vector<int> cards;
  const char* end = device.data() + device.size();
  const char* next = device.starts_with("gpu") ? device.data() + 3 : nullptr;
  while (next != nullptr && next != end && *next == (cards.empty() ? ':' : ',')) {
    next = std::from_chars(next + 1, end, cards.emplace_back(-1)).ptr;
    if (cards.back() < 0) next = nullptr;
  }
  if (next == nullptr || next != end)
    Fail("unknown device \"{}\"; the choices are: auto, cpu, gpu, gpu:N, gpu:N,M", device);
  return cards;
}

Device& OpenDevice(const std::string& name) {
  EmulatedGpu();  // A wrong name is an error on every device, and no reason to use the CPU.
  if (name == "cpu" || (name == "auto" && !HasNvidiaDriver())) return Cpu();
  const std::vector<int> cards = GpusIn(name == "auto" ? "gpu" : name);
  if (cards.size() > 1)
    Fail("\"{}\" names several GPUs, and only training uses more than one", name);
  try {
    return GpuBackend()->Open(cards.empty() ? 0 : cards[0]);
  } catch (const Error& error) {
    if (name != "auto") {
      Fail("{} was asked for, but {}. --device cpu runs on the CPU", name, error.what());
    }
    Warn("running on the CPU, because {}", error.what());
    return Cpu();
  }
}

}  // namespace lamina

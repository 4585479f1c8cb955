#include "backends/cuda/formula/nvrtc.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdlib>
#include <map>
#include <vector>

#include "backends/cuda/formula/kernel_cache.h"
#include "base/digest.h"
#include "base/fail.h"

namespace lamina::cuda {
namespace {

// NVRTC 13.0 opens its builtins by name, and does not look beside itself, where its pip package has
// them. So this module opens them first, through its own run path.
void* OpenNvrtc() {
  void* library = dlopen(fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000).c_str(), RTLD_LAZY);
  if (library == nullptr) return nullptr;
  int major = 0;
  int minor = 0;
  reinterpret_cast<decltype(&nvrtcVersion)>(dlsym(library, "nvrtcVersion"))(&major, &minor);
  dlopen(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor).c_str(), RTLD_LAZY);
  return library;
}

void* NvrtcLibrary() {
  static void* const kLibrary = OpenNvrtc();
  return kLibrary;
}

#define LAMINA_NVRTC(name) reinterpret_cast<decltype(&(name))>(dlsym(NvrtcLibrary(), #name))

void CheckNvrtc(nvrtcResult result) {
  if (result != NVRTC_SUCCESS)
    FailRun("NVRTC failed: {}", LAMINA_NVRTC(nvrtcGetErrorString)(result));
}

// By the names under which they are included. NVRTC has the functions of <cmath> built in.
const std::map<std::string, std::string>& KernelHeaders() {
  static const std::map<std::string, std::string> kEmbedded{
#include "formula_headers.inc"
  };
  static const std::map<std::string, std::string> kHeaders{
      {"cmath", ""},
      {"cstdint",
       "using int32_t = int; using int64_t = long long; using uint64_t = unsigned long long;"},
      {"lamina/random.h", kEmbedded.at("random")},
      {"lamina/step.h", kEmbedded.at("step")},
      {"prelude.cuh", kEmbedded.at("prelude")},
      {"runtime/step_random.h", kEmbedded.at("step_random")}};
  return kHeaders;
}

std::string RunNvrtc(const std::string& source, const std::vector<std::string>& options, bool ptx) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : KernelHeaders()) {
    names.push_back(name.c_str());
    texts.push_back(text.c_str());
  }
  nvrtcProgram program = nullptr;
  CheckNvrtc(LAMINA_NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "formula.cu",
                                              static_cast<int>(names.size()), texts.data(),
                                              names.data()));
  const std::shared_ptr<nvrtcProgram> owner(&program, LAMINA_NVRTC(nvrtcDestroyProgram));
  const auto fetch = [&](const auto get_size, const auto get) {
    size_t size = 0;
    CheckNvrtc(get_size(program, &size));
    std::string bytes(size, '\0');
    CheckNvrtc(get(program, bytes.data()));
    return bytes;
  };
  std::vector<const char*> flags;
  flags.reserve(options.size());
  for (const std::string& option : options) flags.push_back(option.c_str());
  if (LAMINA_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(flags.size()), flags.data()) !=
      NVRTC_SUCCESS) {
    FailRun("NVRTC could not compile the formula; LAMINA_NVRTC=0 runs it without. NVRTC said:\n{}",
            fetch(LAMINA_NVRTC(nvrtcGetProgramLogSize), LAMINA_NVRTC(nvrtcGetProgramLog)));
  }
  return ptx ? fetch(LAMINA_NVRTC(nvrtcGetPTXSize), LAMINA_NVRTC(nvrtcGetPTX))
             : fetch(LAMINA_NVRTC(nvrtcGetCUBINSize), LAMINA_NVRTC(nvrtcGetCUBIN));
}

}  // namespace

const std::string& WhyNoNvrtc() {
  static const std::string kReason = []() -> std::string {
    const char* setting = std::getenv("LAMINA_NVRTC");
    if (setting != nullptr && std::string_view(setting) == "0") return "LAMINA_NVRTC is 0";
    return NvrtcLibrary() == nullptr ? dlerror() : "";
  }();
  return kReason;
}

int NewestCompilable(int capability) {
  int count = 0;
  CheckNvrtc(LAMINA_NVRTC(nvrtcGetNumSupportedArchs)(&count));
  std::vector<int> supported(count);
  CheckNvrtc(LAMINA_NVRTC(nvrtcGetSupportedArchs)(supported.data()));
  int newest = 0;
  for (const int architecture : supported) {
    if (architecture <= capability) newest = std::max(newest, architecture);
  }
  return newest;
}

std::string CompileKernel(const std::string& source, const CompileTarget& target) {
  // With fused multiply-adds, a value that two passes compute could round in two ways, and then no
  // element would equal its line's maximum.
  std::vector<std::string> options{
      fmt::format("--gpu-architecture={}_{}", target.ptx ? "compute" : "sm", target.capability),
      "--std=c++17", "--fmad=false", "--device-as-default-execution-space"};
  if (target.approximates)
    options.insert(options.end(), {"--prec-div=false", "--prec-sqrt=false", "--ftz=true"});
  // A function may not use more registers than the kernel that calls it.
  if (target.to_link)
    options.insert(options.end(), {"--relocatable-device-code=true", "--maxrregcount=64"});

  int major = 0;
  int minor = 0;
  CheckNvrtc(LAMINA_NVRTC(nvrtcVersion)(&major, &minor));
  Digest key;
  key.Add(fmt::format("{}.{}", major, minor));
  for (const std::string& option : options) key.Add(option);
  for (const auto& [name, text] : KernelHeaders()) key.Add(text);
  key.Add(source);
  return CachedOnDisk(key.Hex(), [&] { return RunNvrtc(source, options, target.ptx); });
}

}  // namespace lamina::cuda

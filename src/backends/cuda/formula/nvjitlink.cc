#include "backends/cuda/formula/nvjitlink.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvJitLink.h>

#include <memory>

#include "backends/cuda/formula/kernel_cache.h"
#include "base/digest.h"
#include "base/fail.h"

namespace lamina::cuda {
namespace {

constexpr int kCudaMajor = CUDART_VERSION / 1000;

void* LinkerLibrary() {
  static void* const kLibrary =
      dlopen(fmt::format("libnvJitLink.so.{}", kCudaMajor).c_str(), RTLD_LAZY);
  return kLibrary;
}

// Every release of a major version has the symbols of its first.
#define LAMINA_NVJITLINK(name)         \
  reinterpret_cast<decltype(&(name))>( \
      dlsym(LinkerLibrary(), fmt::format("__" #name "_{}_0", kCudaMajor).c_str()))

std::string RunLinker(std::string_view object, const std::string& cubin, int capability) {
  const std::string architecture = fmt::format("-arch=sm_{}", capability);
  const char* option = architecture.c_str();
  nvJitLinkHandle linker = nullptr;
  const auto check = [&](nvJitLinkResult result) {
    if (result == NVJITLINK_SUCCESS) return;
    size_t size = 0;
    LAMINA_NVJITLINK(nvJitLinkGetErrorLogSize)(linker, &size);
    std::string log(size, '\0');
    if (size > 0) LAMINA_NVJITLINK(nvJitLinkGetErrorLog)(linker, log.data());
    FailRun(
        "nvJitLink could not link a formula into the fused kernels (error {}); "
        "--set disable_pass=fuse_mlp runs the job without them. It said:\n{}",
        static_cast<int>(result), log.c_str());
  };
  check(LAMINA_NVJITLINK(nvJitLinkCreate)(&linker, 1, &option));
  const std::shared_ptr<nvJitLinkHandle> owner(&linker, LAMINA_NVJITLINK(nvJitLinkDestroy));
  const auto add = LAMINA_NVJITLINK(nvJitLinkAddData);
  check(add(linker, NVJITLINK_INPUT_OBJECT, object.data(), object.size(), "kernels"));
  check(add(linker, NVJITLINK_INPUT_CUBIN, cubin.data(), cubin.size(), "formulas"));
  check(LAMINA_NVJITLINK(nvJitLinkComplete)(linker));
  size_t size = 0;
  check(LAMINA_NVJITLINK(nvJitLinkGetLinkedCubinSize)(linker, &size));
  std::string code(size, '\0');
  check(LAMINA_NVJITLINK(nvJitLinkGetLinkedCubin)(linker, code.data()));
  return code;
}

}  // namespace

bool CanLinkFor(int capability) {
  return WhyNoNvrtc().empty() && NewestCompilable(capability) == capability &&
         LinkerLibrary() != nullptr;
}

std::string CompileAndLink(const std::string& source, std::string_view object,
                           CompileTarget target) {
  target.to_link = true;
  const std::string cubin = CompileKernel(source, target);
  Digest key;
  key.Add(object);
  key.Add(cubin);
  return CachedOnDisk(key.Hex(), [&] { return RunLinker(object, cubin, target.capability); });
}

}  // namespace lamina::cuda

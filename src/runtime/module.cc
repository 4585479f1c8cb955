#include "runtime/module.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <set>

#include "base/fail.h"
#include "lamina/version.h"
#include "runtime/gpu_spec.h"
#include "runtime/kernel_table.h"

namespace lamina {

namespace fs = std::filesystem;

namespace {

std::map<std::pair<std::string, DeviceKind>, LibraryChoice>& LibraryChoices() {
  static std::map<std::pair<std::string, DeviceKind>, LibraryChoice> choices;
  return choices;
}

fs::path OwnModulePath(const std::string& name) {
  static const char kAnchor = 0;
  Dl_info self{};
  if (dladdr(&kAnchor, &self) == 0) FailRun("cannot find the folder of Lamina's own library");
  return fs::path(self.dli_fname).parent_path() / "lamina" / (name + ".so");
}

}  // namespace

void LoadModule(const fs::path& path) {
  static std::mutex mutex;
  static std::set<void*> loaded;
  const std::lock_guard lock(mutex);
  void* library = dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Fail("{}", dlerror());
  if (loaded.contains(library)) return;
  auto* entry = reinterpret_cast<int (*)(int, Registry*)>(dlsym(library, "LaminaPlugin"));
  if (entry == nullptr)
    Fail("it is not a Lamina plugin: none of its files includes lamina/plugin.h");
  Registry added;
  int abi = 0;
  const std::vector<KernelOfOp> kernels =
      CollectKernels([&] { abi = entry(LAMINA_ABI_VERSION, &added); });
  if (abi != LAMINA_ABI_VERSION) {
    Fail("it was built for plugin version {}, and Lamina {} needs version {}; build it again", abi,
         LAMINA_VERSION, LAMINA_ABI_VERSION);
  }
  Registry::Global().Merge(std::move(added), path.string());
  for (const auto& [op, kernel] : kernels) AddKernel(op, kernel);
  loaded.insert(library);
}

void LoadOwnModule(const std::string& name) {
  const fs::path path = OwnModulePath(name);
  if (!fs::exists(path)) Fail("this Lamina was built without its {} module", name);
  At("its " + name + " module does not load", [&] { LoadModule(path); });
}

void AddLibraryChoice(const std::string& type, DeviceKind device, LibraryChoice choice) {
  LibraryChoices()[{type, device}] = std::move(choice);
}

const LibraryChoice* FindLibraryChoice(const std::string& type, DeviceKind device) {
  Registry::Global();  // Its first call runs the layers' registrations.
  const auto found = LibraryChoices().find({type, device});
  return found == LibraryChoices().end() ? nullptr : &found->second;
}

void LoadCudaModule() {
  const std::optional<GpuSpec> emulated = EmulatedGpu();
  const std::string older =
      emulated ? fmt::format("cuda_compute{}", CodePathOf(emulated->capability)) : "";
  LoadOwnModule(emulated && fs::exists(OwnModulePath(older)) ? older : "cuda");
}

}  // namespace lamina

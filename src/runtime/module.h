// Loading shared libraries that add to the registry: plugins, and Lamina's own back ends.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/device.h"
#include "lamina/registry.h"

namespace lamina {

// The name under which a module registers its one component of a family.
inline constexpr const char* kBuiltIn = "built-in";

// What a GPU module registers under the name "gpu".
class Backend : public Component {
 public:
  static constexpr std::string_view kFamily = "back end";

  // Throws Error, with the reason, if that device cannot be used.
  virtual Device& Open(int index) = 0;
  virtual int Count() = 0;
};

// Those that this process can see; 0 if it cannot use any.
int CountGpus();
// The cards that "gpu:0,1" names; none for "gpu". Throws Error unless it has one of those forms.
std::vector<int> GpusIn(std::string_view device);

// Loading the same file again does nothing.
void LoadModule(const std::filesystem::path& path);

// The absolute paths of those that LoadPlugin has loaded.
std::vector<std::filesystem::path> LoadedPlugins();

// Loads one of the modules that were built with this library: "cuda", "cudnn", "nccl", "onednn",
// "mpi".
void LoadOwnModule(const std::string& name);

// Loads "cuda", or the build of it that holds the PTX of an older card that is being emulated.
void LoadCudaModule();

// Says that a layer type has a variant in a library's module, which is then loaded when a net needs
// it.
struct LibraryChoice {
  std::string module;
  std::string type;  // The module registers the variant under LibraryVariant(type).
  // The job asks for the library by this type. The layer is then never fused, and disable_pass does
  // not take it off the library.
  bool by_name = false;
};
void AddLibraryChoice(const std::string& type, DeviceKind device, LibraryChoice choice);
const LibraryChoice* FindLibraryChoice(const std::string& type,
                                       DeviceKind device);  // Null if none.

inline std::string LibraryVariant(const std::string& type) { return "(library) " + type; }

}  // namespace lamina

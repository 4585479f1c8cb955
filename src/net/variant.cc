#include "net/variant.h"

#include "base/fail.h"
#include "base/log.h"
#include "runtime/dispatch.h"
#include "runtime/module.h"

namespace lamina {
namespace {

// The name of a type's variant in a library's module, if there is one. The module is loaded only
// now, so that no other job waits for that library, or needs it.
std::optional<std::string> InLibrary(const std::string& type, const Setting& setting) {
  const DeviceKind device = setting.device->kind();
  const LibraryChoice* choice = FindLibraryChoice(type, device);
  if (choice == nullptr || !(choice->by_name || setting.libraries)) return std::nullopt;
  try {
    LoadOwnModule(choice->module);
  } catch (const Error& error) {
    if (device == DeviceKind::kGpu)
      Warn("{} cannot use cuDNN, and uses Lamina's own kernels: {}", type, error.what());
    return std::nullopt;
  }
  return LibraryVariant(choice->type);
}

}  // namespace

bool NamesALibrary(const std::string& type) {
  const LibraryChoice* choice = FindLibraryChoice(type, DeviceKind::kGpu);
  return choice != nullptr && choice->by_name;
}

Variant MakeVariant(const std::string& type, const Setting& setting) {
  const DeviceKind wanted = setting.device->kind();
  std::vector<std::pair<std::string, DeviceKind>> candidates;
  const Registry& registry = Registry::Global();
  if (const auto name = InLibrary(type, setting)) candidates.emplace_back(*name, wanted);
  if (wanted != DeviceKind::kCpu && registry.Find<Layer>(type, wanted) != nullptr) {
    candidates.emplace_back(type, wanted);
  }
  candidates.emplace_back(type, DeviceKind::kCpu);

  for (const auto& [name, kind] : candidates) {
    std::unique_ptr<Layer> layer = registry.Create<Layer>(name, kind);
    Setting own = setting;
    if (kind != wanted) own.device = &Cpu();
    if (!layer->Supports(own.dtype)) own.dtype = MasterType(own.dtype);
    if (!layer->Supports(own.dtype)) continue;
    return {std::move(layer), registry.Find<Layer>(name, kind)->class_name, own};
  }
  Fail("it cannot compute in {}; change the job's precision", NameOf(setting.dtype));
}

}  // namespace lamina

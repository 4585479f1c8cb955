#include "net/variant.h"

#include <utility>

#include "core/dispatch.h"
#include "core/fail.h"
#include "core/log.h"
#include "core/module.h"

namespace lamina {

Variant MakeVariant(const std::string& type, const Setting& setting) {
  const DeviceKind wanted = setting.device->kind();
  if (wanted == DeviceKind::kGpu && IsCudnnType(type)) {
    try {
      LoadOwnModule("cudnn");  // Only now, so that no other job waits for cuDNN, or needs it.
    } catch (const Error& error) {
      Warn("{} cannot use cuDNN: {}", type, error.what());
    }
  }
  const Registry& registry = Registry::Global();
  for (const DeviceKind kind : {wanted, DeviceKind::kCpu}) {
    if (kind != DeviceKind::kCpu && registry.Find<Layer>(type, kind) == nullptr) continue;
    std::unique_ptr<Layer> layer = registry.Create<Layer>(type, kind);
    Setting own = setting;
    if (kind != wanted) own.device = &Cpu();
    if (!layer->Supports(own.dtype)) own.dtype = RealType(own.dtype);
    if (!layer->Supports(own.dtype)) continue;
    return {std::move(layer), registry.Find<Layer>(type, kind)->class_name, own};
  }
  Fail("it cannot compute in {}; change the job's precision", NameOf(setting.dtype));
}

}  // namespace lamina

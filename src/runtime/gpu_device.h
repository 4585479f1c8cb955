#pragma once

#include <functional>

#include "lamina/device.h"
#include "runtime/gpu_spec.h"

namespace lamina {

// What the engine knows of a GPU, beyond the public Device.
class GpuDevice : public Device {
 public:
  static GpuDevice& Of(Device& gpu) { return static_cast<GpuDevice&>(gpu); }

  virtual const GpuSpec& spec() const = 0;
  // Runs `enqueue` on a side stream. Its work comes after all work so far, and may overlap later
  // work until Join. Only a captured graph has a side stream.
  virtual void OnSideStream(const std::function<void()>& enqueue) = 0;
  virtual void Join() = 0;
};

inline const GpuSpec& SpecOf(Device& gpu) { return GpuDevice::Of(gpu).spec(); }

}  // namespace lamina

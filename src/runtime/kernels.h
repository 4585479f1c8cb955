#pragma once

#include "lamina/blob.h"
#include "lamina/registry.h"

namespace lamina {

// A family of kernels is an interface that each kind of device registers under this name.
inline constexpr const char* kBuiltIn = "built-in";

template <class Family, DeviceKind kKind>
const Family& KernelsOn() {
  static const Family* const kernels = Registry::Global().Create<Family>(kBuiltIn, kKind).release();
  return *kernels;
}

template <class Family>
const Family& KernelsOf(const Device& device) {
  return device.kind() == DeviceKind::kCpu ? KernelsOn<Family, DeviceKind::kCpu>()
                                           : KernelsOn<Family, DeviceKind::kGpu>();
}

// The elements of a blob from `first` on, for a kernel that knows how many it wants.
inline Blob ElementsFrom(const Blob& blob, int64_t first) {
  return blob.View({{blob.size() - first}, blob.dtype()}, first * SizeOf(blob.dtype()));
}

}  // namespace lamina

#pragma once

#include <memory>
#include <string>

#include "core/declaration.h"

namespace lamina {

struct Variant {
  std::unique_ptr<Layer> layer;
  std::string class_name;
  bool on_host;  // It is the CPU variant, standing in on a GPU.
};

// The best variant of a layer type for a device and an element type. Throws Error if there is none.
Variant MakeVariant(const std::string& type, const Setting& setting);

inline bool IsCudnnType(const std::string& type) { return type.starts_with("kCudnn"); }

}  // namespace lamina

#pragma once

#include <memory>
#include <string>

#include "runtime/declaration.h"

namespace lamina {

struct Variant {
  std::unique_ptr<Layer> layer;
  std::string class_name;
  Setting setting;  // Its own: it may stand in on the CPU for a GPU, or in fp32 for a 16-bit type.
};

// The best variant of a layer type for a device and an element type. Throws Error if there is none.
Variant MakeVariant(const std::string& type, const Setting& setting);

// Whether the type asks for a library by name, as kCudnnConv does.
bool NamesALibrary(const std::string& type);

}  // namespace lamina

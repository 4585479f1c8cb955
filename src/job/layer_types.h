#pragma once

#include <string>
#include <vector>

#include "lamina/registry.h"

namespace lamina {

struct LayerTypeInfo {
  std::string name;
  std::string kind;  // "input", "neuron", "connection", "loss" or "output"
  About about;
};

// Every type that a job can name, by kind and then by name.
std::vector<LayerTypeInfo> LayerTypes();

}  // namespace lamina

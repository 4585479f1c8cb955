// The functions that an expression may call by name.
#pragma once

#include <string>
#include <vector>

#include "formula/graph.h"

namespace lamina::formula {

std::vector<std::string> BuiltinNames();

// Throws Error if there is no such function, or the arguments do not suit it.
Value CallBuiltin(const std::string& name, const std::vector<Value>& arguments);

}  // namespace lamina::formula

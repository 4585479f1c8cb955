#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lamina {

// Means over some rows: "loss", "accuracy", "rmse". Where several layers report one name, each also
// appears as "<layer>.<name>"; the plain "loss" is then their sum, and the others the first
// layer's.
struct Scores {
  int64_t rows = 0;
  std::map<std::string, double> values;
};

}  // namespace lamina

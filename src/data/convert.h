#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lamina {

struct Conversion {
  std::vector<std::string> inputs;  // Arrays, CIFAR's files, folders or lists of images.
  std::vector<std::string> labels;  // For arrays: none, or one file for each.
  std::vector<int64_t> shape;       // Of a row. The default is the first input's.
  bool shuffle = false;
  uint64_t seed = 0;
  std::string output;
  std::string mean;  // If it is set, a kvfile for the mean row.
};

struct Converted {
  int64_t rows = 0;
  std::vector<int64_t> shape;
  std::vector<std::string> class_names;  // In the order of their labels, if they have names.
};

// Writes the rows of all inputs as one of SINGA's kvfiles. Images are always shuffled, since they
// come a class at a time.
Converted ConvertToKvFile(const Conversion& conversion);

}  // namespace lamina

#pragma once

#include <filesystem>
#include <vector>

#include "base/file.h"
#include "lamina/shape.h"

namespace lamina {

// CIFAR's binary files. A record is a label (in CIFAR-100, a coarse one and then the fine one,
// which is used), and then three planes of 32x32 bytes.
class CifarFiles {
 public:
  // A name that ends in .bin, of no file that is an IDX or .npy array.
  static bool Matches(const std::filesystem::path& path);

  // `pattern` may hold * and ?. The files that it matches are joined in the order of their names.
  explicit CifarFiles(const std::filesystem::path& pattern);

  Shape shape() const { return {parts_.back().end, 3, 32, 32}; }
  // From any thread. Returns the label.
  int32_t ReadRow(int64_t row, void* pixels) const;

 private:
  struct Part {
    std::string path;
    InputFile file;
    int64_t record_bytes;
    int64_t end;  // The rows up to and with this file's.
  };

  std::vector<Part> parts_;
};

}  // namespace lamina

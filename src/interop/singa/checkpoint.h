#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "lamina/blob.h"

namespace lamina {

// By its first bytes.
bool IsSingaCheckpoint(const std::filesystem::path& path);

// Its tensors, without the "0#" before their names. Throws Error, naming the path, if it is
// damaged.
std::map<std::string, Blob> ReadSingaCheckpoint(const std::filesystem::path& path);

// Each of SINGA's workers wrote a file for a step, with its parts of the params, or with nothing.
struct WorkersFile {
  std::string step;  // The path up to "-worker".
  int64_t worker;
};
std::optional<WorkersFile> AsWorkersFile(const std::string& path);

// A param from what the workers stored under its name, in their order. Nothing if they do not make
// that shape.
std::optional<Blob> Assemble(const std::vector<Blob>& parts, const Shape& shape);

}  // namespace lamina

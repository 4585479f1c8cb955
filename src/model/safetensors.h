// The safetensors format: the length of a JSON header, the header, then each tensor's bytes.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "net/params.h"

namespace lamina {

struct TensorFile {
  NamedBlobs tensors;  // On the CPU.
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> skipped{};  // The type of each tensor whose type Lamina lacks.
};

// Every error names the path.
TensorFile ReadSafetensors(const std::filesystem::path& path);
void WriteSafetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace lamina

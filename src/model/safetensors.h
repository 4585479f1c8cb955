// The safetensors format: the length of a JSON header, the header, then each tensor's bytes.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "net/params.h"

namespace lamina {

struct TensorFile {
  NamedBlobs tensors;  // On the CPU.
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> skipped{};  // The type of each tensor whose type Lamina lacks.
};

// Tensors that are read or made one at a time, so that they need not all fit in memory.
struct LazyTensors {
  std::map<std::string, BlobSpec> specs;
  std::function<Blob(const std::string& name)> read;
};
// `tensors` must outlast the result.
LazyTensors AsLazy(const NamedBlobs& tensors);

// A file of which only the header has been read.
struct LazyTensorFile {
  LazyTensors tensors;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> skipped{};
};

// Every error names the path.
LazyTensorFile OpenSafetensors(const std::filesystem::path& path);
void StreamSafetensors(const std::filesystem::path& path, const LazyTensorFile& file);
TensorFile ReadSafetensors(const std::filesystem::path& path);
void WriteSafetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace lamina

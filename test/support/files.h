// Files for tests: a folder of their own, made-up data, and the project's own files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "lamina/blob.h"

namespace lamina::test {

namespace fs = std::filesystem;

// A new, empty working directory for as long as it lives.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

 private:
  fs::path before_ = fs::current_path();
  fs::path path_;
};

fs::path BuildFolder();
fs::path SourceFolder();

std::string ReadBytes(const fs::path& path);
void WriteBytes(const fs::path& path, const std::string& bytes);
std::string Gzip(const std::string& bytes);

// Normal numbers.
Blob RandomBlob(const Shape& shape, uint64_t seed, DType dtype = DType::kFloat32);

// Writes <name>_x.npy, [rows, 6], with <name>_y.npy, one of three classes that x predicts, and
// <name>_t.npy, two targets that it predicts.
void WriteToyData(const std::string& name, int64_t rows, uint64_t seed);

struct Outcome {
  int status;
  std::string out;
  std::string err;
};
// Runs a shell command, in which `lamina` is the program that was built.
Outcome Shell(const std::string& command);

}  // namespace lamina::test

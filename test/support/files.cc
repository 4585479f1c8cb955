#include "support/files.h"

#include <libdeflate.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/fail.h"
#include "data/array_file.h"
#include "lamina/random.h"

namespace lamina::test {

ScratchFolder::ScratchFolder() {
  std::string name = fs::temp_directory_path() / "lamina-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) FailRun("cannot make {}", name);
  fs::current_path(path_ = name);
}

ScratchFolder::~ScratchFolder() {
  fs::current_path(before_);
  fs::remove_all(path_);
}

fs::path BuildFolder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

// A bundle has the files beside the program.
fs::path SourceFolder() {
  return fs::exists(BuildFolder() / "conf") ? BuildFolder() : fs::path(LAMINA_SOURCE_DIR);
}

std::string ReadBytes(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) FailRun("cannot read {}", path.string());
  return (std::ostringstream() << file.rdbuf()).str();
}

void WriteBytes(const fs::path& path, const std::string& bytes) {
  if (path.has_parent_path()) fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string Gzip(const std::string& bytes) {
  libdeflate_compressor* compressor = libdeflate_alloc_compressor(6);
  std::string packed(libdeflate_gzip_compress_bound(compressor, bytes.size()), '\0');
  packed.resize(libdeflate_gzip_compress(compressor, bytes.data(), bytes.size(), packed.data(),
                                         packed.size()));
  libdeflate_free_compressor(compressor);
  return packed;
}

Blob RandomBlob(const Shape& shape, uint64_t seed, DType dtype) {
  const Blob blob(shape, DType::kFloat64);
  uint64_t i = 0;
  for (double& value : blob.span<double>()) value = Random(seed).Normal(i++);
  return blob.As(dtype);
}

void WriteToyData(const std::string& name, int64_t rows, uint64_t seed) {
  const Blob x = RandomBlob({rows, 6}, seed);
  std::vector<int64_t> labels;
  std::vector<float> targets;
  for (int64_t r = 0; r < rows; ++r) {
    const float* row = x.data<float>() + r * 6;
    labels.push_back(std::max_element(row, row + 3) - row);
    targets.insert(targets.end(), {row[0] - row[3], row[1] * row[2]});
  }
  WriteNpy(name + "_x.npy", x);
  WriteNpy(name + "_y.npy", Blob::From({rows}, labels));
  WriteNpy(name + "_t.npy", Blob::From({rows, 2}, targets));
}

Outcome Shell(const std::string& command) {
  const std::string script =
      fmt::format("PATH='{}':$PATH; ({}\n) >.stdout 2>.stderr", BuildFolder().string(), command);
  const int status = std::system(script.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, ReadBytes(".stdout"), ReadBytes(".stderr")};
}

}  // namespace lamina::test

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "data/zip_archive.h"
#include "lamina/blob.h"

namespace lamina {

// One .npy file in a .npz archive, which is read as a ByteSource is. Errors leave the path for the
// caller to add.
class NpzMember {
 public:
  // `path` is "data.npz:x", or an archive of one array. Returns nothing if it names no archive.
  static std::optional<NpzMember> Open(const std::filesystem::path& path);

  std::string Head(int64_t bytes) const;
  void ExpectSize(int64_t bytes) const;
  Blob ReadAll(int64_t bytes) const;

 private:
  NpzMember(const std::filesystem::path& archive, const std::optional<std::string>& array);

  std::unique_ptr<ZipArchive> zip_;
  std::string name_;
};

// The file that a path reads: "data.npz" for "data.npz:x", and otherwise the path itself.
std::filesystem::path FileOfArray(const std::filesystem::path& path);
// Whether a path ends in .npy, .npy.gz or .npz, or names an array in a .npz file.
bool IsNumpyName(const std::string& path);

}  // namespace lamina

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/file.h"
#include "lamina/blob.h"

namespace lamina {

// The content of a file that may be gzipped. Errors leave the path for the caller to add.
class ByteSource {
 public:
  explicit ByteSource(const std::filesystem::path& path);

  // Up to `bytes` from the start.
  std::string Head(int64_t bytes) const;
  // Throws Error if the content cannot be `bytes` long. It reads nothing, so that a header which
  // claims too much is refused before memory is taken for it.
  void ExpectSize(int64_t bytes) const;
  // The whole content, which must be `bytes` long, as uint8.
  Blob ReadAll(int64_t bytes) const;

  bool gzipped() const { return gzipped_; }
  const InputFile& file() const { return file_; }

 private:
  void Inflate(const Blob& into) const;

  InputFile file_;
  bool gzipped_;
};

}  // namespace lamina

#pragma once

#include <filesystem>
#include <span>

#include "base/file.h"
#include "data/array_header.h"

namespace lamina {

// A file of token ids, which is read in place: a 1-D .npy array of integers, one of llm.c's .bin
// files, or bare little-endian ids, as nanoGPT writes them. Errors leave the path for the caller.
class TokenFile {
 public:
  // `bare_id_bytes` is for a file with no header.
  TokenFile(const std::filesystem::path& path, int64_t bare_id_bytes);

  int64_t size() const { return header_.shape[0]; }
  // From any thread. Throws Error at an id that is negative, or too large for int32.
  void Read(int64_t first, std::span<int32_t> ids) const;

 private:
  InputFile file_;
  ArrayHeader header_;
};

}  // namespace lamina

#pragma once

#include <filesystem>
#include <functional>

#include "base/fail.h"

namespace lamina::huggingface {

// Makes the folder if need be, and runs `write`. If that throws, a new folder that is still
// empty is removed.
inline void WriteInto(const std::filesystem::path& folder, const std::function<void()>& write) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(folder, error);
  if (error) Fail("cannot make the folder {}: {}", folder.string(), error.message());
  try {
    write();
  } catch (...) {
    if (is_new) std::filesystem::remove(folder, error);
    throw;
  }
}

}  // namespace lamina::huggingface

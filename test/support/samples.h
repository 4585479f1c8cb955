#pragma once

#include <string>

#include "support/files.h"

namespace lamina::test {

// A file in test/samples, which other programs wrote.
inline std::string SamplePath(const std::string& name) {
  return SourceFolder() / "test/samples" / name;
}

}  // namespace lamina::test

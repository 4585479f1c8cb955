#pragma once

#include <string>

#include "model/safetensors.h"
#include "support/files.h"

namespace lamina::test {

// One of the files that test/reference/make_references.py writes.
inline TensorFile ReadReference(const std::string& name) {
  return ReadSafetensors(SourceFolder() / "test/reference" / (name + ".safetensors"));
}

// The tensors whose names start with `prefix`, without it.
inline NamedBlobs Under(const TensorFile& file, const std::string& prefix) {
  NamedBlobs found;
  for (const auto& [name, blob] : file.tensors) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = blob;
  }
  return found;
}

}  // namespace lamina::test

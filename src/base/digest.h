#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "lamina/blob.h"

namespace lamina {

// XXH3-64 of bytes that come in pieces.
class Digest {
 public:
  Digest();

  void Add(std::string_view bytes);
  std::string Hex() const;

 private:
  std::shared_ptr<void> state_;
};

// The bytes of a blob on the CPU.
inline std::string_view RawBytes(const Blob& blob) {
  return {static_cast<const char*>(blob.raw()), static_cast<size_t>(blob.bytes())};
}

}  // namespace lamina

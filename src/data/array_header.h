// The headers of the IDX and .npy formats.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lamina/blob.h"

namespace lamina {

// How an array lies in a file.
struct ArrayHeader {
  Shape shape;
  char kind = 'u';  // NumPy's: 'f' float, 'i' signed, 'u' unsigned (and bool).
  int64_t element_bytes = 1;
  bool big_endian = false;
  bool fortran_order = false;
  int64_t offset = 0;  // Of the first element.
  // `shape` ends in channels, height and width, which the file has as height, width and channels.
  bool channels_last = false;

  int64_t file_bytes() const { return offset + shape.size() * element_bytes; }
};

inline constexpr int64_t kLongestArrayHeader = 1 << 14;

// Tells the format by the file's first bytes. Throws Error if it is neither.
ArrayHeader ParseArrayHeader(std::string_view head);

// What comes before the elements in a .npy file.
std::string NpyHeader(const BlobSpec& spec);

}  // namespace lamina

#pragma once

#include <filesystem>
#include <optional>
#include <variant>

#include "data/array_header.h"
#include "data/byte_source.h"
#include "data/npz_member.h"

namespace lamina {

class LayerProto;

// An IDX or .npy file, gzipped or not, or an array in a .npz file, of any byte order, element order
// and numeric type.
class ArrayFile {
 public:
  // Reads the header only. Every error names the path.
  explicit ArrayFile(const std::filesystem::path& path);

  const Shape& shape() const { return header_.shape; }
  bool holds_floats() const { return header_.kind == 'f'; }
  bool holds_bytes() const { return header_.kind == 'u' && header_.element_bytes == 1; }

  // From now on, reads the last three axes, of height, width and channels, with the channels first.
  void MoveChannelsFirst();
  // Does that, and says so, if this input layer takes its rows in that order. Returns whether it
  // did.
  bool ArrangeFor(const LayerProto& input);

  // Throws Error, naming the row and the column, at a finite value that `dtype` cannot hold.
  Blob Read(DType dtype) const;
  // Reads one row, from any thread. It must not be called if WhyNotByRows gives a reason.
  void ReadRow(int64_t row, DType dtype, void* into) const;
  std::optional<std::string> WhyNotByRows() const;

 private:
  std::filesystem::path path_;
  std::variant<ByteSource, NpzMember> source_;
  ArrayHeader header_;
};

void WriteNpy(const std::filesystem::path& path, const Blob& blob);

// "row 3 (index 2)", with the column if a row has several.
std::string DescribeCell(const Shape& shape, int64_t index);

}  // namespace lamina

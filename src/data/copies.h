// Finding held-out rows that are also training rows, and so make a score look better than it is.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lamina/blob.h"

namespace lamina {

// The features or the labels of one input, as bytes that are equal for equal values.
struct ComparableArray {
  int64_t rows;
  size_t cell_bytes;
  bool labels;
  std::function<std::string(int64_t)> row;
};
using ComparableRows = std::vector<ComparableArray>;

// Of a blob on the CPU.
ComparableArray Comparable(const Blob& blob, bool labels);

struct CopiedRows {
  int64_t copies;
  int64_t checked;  // All of the held-out rows, or a sample if they are many.
};

// Returns nothing unless a tenth of the held-out rows are copies, beyond those that chance
// explains: rows of a few columns with a few values each are bound to repeat.
std::optional<CopiedRows> FindCopies(const ComparableRows& trained, const ComparableRows& held_out);

}  // namespace lamina

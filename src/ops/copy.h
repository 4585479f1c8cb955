// Ops that move elements.
#pragma once

#include "ops/kernel.h"

namespace lamina {

// `rows` runs of `width` elements, whose starts lie a stride apart on each side.
struct Runs {
  int64_t rows = 0;
  int64_t width = 0;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

struct CopyRunsOp {
  static constexpr const char* kName = "copy_runs";

  Runs runs;
  const Blob& from;  // If it is empty, the runs become 0.
  const Blob& to;
  bool adds = false;  // To what `to` holds. Then `from` may not be empty.

  const Blob& key() const { return to; }
};

// Sees `from` as matrices of [rows, columns], and transposes each.
struct TransposeOp {
  static constexpr const char* kName = "transpose";

  const Blob& from;
  int64_t rows;
  int64_t columns;
  const Blob& to;  // It may have the master dtype.

  const Blob& key() const { return from; }
};

}  // namespace lamina

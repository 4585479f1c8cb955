// Ids are int32.
#pragma once

#include <optional>

#include "ops/kernel.h"

namespace lamina {

// Row i of y becomes row ids[i] of the table, or of the identity if that is empty. An id
// outside [0, vocabulary) gives NaN, but the padding id gives zeros.
struct LookUpOp {
  static constexpr const char* kName = "look_up";

  const Blob& ids;
  int64_t vocabulary;
  const Blob& table;
  const Blob& y;
  std::optional<int32_t> padding{};

  const Blob& key() const { return y; }
};

// Row i of `sums` becomes the sum of dy's rows whose id is i.
struct SumByIdOp {
  static constexpr const char* kName = "sum_by_id";

  const Blob& ids;
  const Blob& dy;
  const Blob& sums;  // Of the master dtype.

  const Blob& key() const { return dy; }
};

}  // namespace lamina

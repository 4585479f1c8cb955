// Ops for ids and lengths, which are int32.
#pragma once

#include "lamina/data_reader.h"
#include "ops/kernel.h"
#include "runtime/row_order.h"

namespace lamina {

// A number that is not whole, or that int32 cannot hold, becomes -1, which is no id or length.
struct ToIntegersOp {
  static constexpr const char* kName = "to_integers";

  const Blob& from;
  const Blob& to;

  const Blob& key() const { return from; }
};

struct FromIntegersOp {
  static constexpr const char* kName = "from_integers";

  const Blob& from;
  const Blob& to;

  const Blob& key() const { return to; }
};

// As GatherRowsOp, with no scaling, into a batch of integers. It converts as ToIntegersOp does.
// A batch whose rows or labels are narrower than the data's gets the start of each.
struct GatherIntegersOp {
  static constexpr const char* kName = "gather_integers";

  RowOrder order;
  const StepInfo* step;
  const Dataset& data;  // Its features are bytes, int32, fp32 or fp64.
  const Blob& rows;     // Scratch: an int64 for each row of the batch.
  const Dataset& batch;

  const Blob& key() const { return batch.features; }
};

}  // namespace lamina

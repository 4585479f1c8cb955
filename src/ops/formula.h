#pragma once

#include <vector>

#include "formula/program.h"
#include "ops/kernel.h"

namespace lamina {

// Runs one kernel of a formula.
struct FormulaOp {
  static constexpr const char* kName = "formula";

  const formula::Program& program;
  const std::vector<Blob>& slots;
  const StepInfo* step;

  // The last operand is one that it writes.
  const Blob& key() const { return slots[program.operands.back().slot]; }
};

// Adds partial sums to a metric, as the sum of `row_size` values for each real row.
struct AddToMetricOp {
  static constexpr const char* kName = "add_to_metric";

  const Blob& partials;
  int64_t row_size;
  const StepInfo* step;
  Metric* metric;

  const Blob& key() const { return partials; }
};

}  // namespace lamina

#pragma once

#include <algorithm>
#include <cstdint>

#include "core/align.h"
#include "lamina/step.h"

namespace lamina {

// How the rows of a data set fall into steps. An epoch's last batch is short, unless batches wrap
// round the end; then they start at row `skip`.
struct Batches {
  int64_t rows = 0;
  int64_t batch_size = 1;
  bool wraps = false;
  int64_t skip = 0;

  int64_t per_epoch() const { return CeilDiv(rows, batch_size); }

  StepInfo At(int64_t step) const {
    if (wraps)
      return {step, (skip + RowsBefore(step)) / rows, (skip + RowsBefore(step)) % rows, batch_size};
    const int64_t position = step % per_epoch() * batch_size;
    return {step, step / per_epoch(), position, std::min(batch_size, rows - position)};
  }

  int64_t RowsBefore(int64_t step) const {
    return wraps ? step * batch_size : step / per_epoch() * rows + step % per_epoch() * batch_size;
  }
};

}  // namespace lamina

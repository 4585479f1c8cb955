#pragma once

#include <algorithm>
#include <cstdint>

#include "core/align.h"
#include "lamina/step.h"

namespace lamina {

// How the rows of a data set fall into steps. An epoch's last batch may be short.
struct Batches {
  int64_t rows = 0;
  int64_t batch_size = 1;

  int64_t per_epoch() const { return CeilDiv(rows, batch_size); }

  StepInfo At(int64_t step) const {
    const int64_t position = step % per_epoch() * batch_size;
    return {step, step / per_epoch(), position, std::min(batch_size, rows - position)};
  }

  int64_t RowsBefore(int64_t step) const { return At(step).epoch * rows + At(step).position; }
};

}  // namespace lamina

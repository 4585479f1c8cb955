#pragma once

#include <cstdint>

#include "runtime/shuffle.h"
#include "runtime/step_record.h"

namespace lamina {

// Which row of the data set each row of a batch is.
struct RowOrder {
  int64_t data_rows = 0;
  bool shuffle = false;
  Random random{0};
  // If it is not 0, the data is a Stream's staging buffer, which is already in order. That holds
  // two steps, each with `streamed_micro_batches` micro-batches of this many rows.
  int64_t streamed_rows = 0;
  int64_t streamed_micro_batches = 1;

  // Padding repeats real rows, so that no layer meets a value that the data could not give it.
  LAMINA_HOST_DEVICE int64_t RowOf(const StepInfo& step, int64_t batch_row) const {
    if (streamed_rows > 0) {
      const int64_t micro_batch = streamed_micro_batches > 1 ? RecordOf(step).micro_batch : 0;
      return (step.step % 2 * streamed_micro_batches + micro_batch) * streamed_rows + batch_row;
    }
    int64_t position = step.position + (batch_row < step.rows ? batch_row : batch_row % step.rows);
    int64_t epoch = step.epoch;
    if (position >= data_rows) {
      epoch += position / data_rows;
      position %= data_rows;
    }
    return shuffle ? Permutation(random.Fork(epoch), data_rows)[position] : position;
  }
};

}  // namespace lamina

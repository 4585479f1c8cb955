#pragma once

#include <algorithm>
#include <cstdint>

#include "base/align.h"
#include "runtime/batch_split.h"
#include "runtime/step_record.h"

namespace lamina {

// How the rows of a data set are divided into steps. An epoch's last batch is short, unless batches
// wrap around the end, in which case they start at row `skip`.
struct Batches {
  int64_t rows = 0;
  int64_t batch_size = 1;
  bool wraps = false;
  int64_t skip = 0;
  BatchSplit split{};

  LAMINA_HOST_DEVICE int64_t per_epoch() const { return CeilDiv(rows, batch_size); }
  int64_t shard_size() const { return split.ShardRows(batch_size); }

  LAMINA_HOST_DEVICE StepInfo At(int64_t step) const {
    if (wraps)
      return {step, (skip + RowsBefore(step)) / rows, (skip + RowsBefore(step)) % rows, batch_size};
    const int64_t position = step % per_epoch() * batch_size;
    return {step, step / per_epoch(), position, std::min(batch_size, rows - position)};
  }

  // A short batch may need fewer micro-batches than the split has.
  int64_t MicroBatchesIn(int64_t step) const {
    return CeilDiv(At(step).rows, CeilDiv(batch_size, split.micro_batches));
  }

  // This rank's shard of one micro-batch of a step.
  StepRecord ShardAt(int64_t step, int64_t micro_batch) const {
    StepRecord record{At(step)};
    const BatchSplit::Range all = BatchSplit::Part(record.rows, micro_batch, MicroBatchesIn(step));
    const BatchSplit::Range own = BatchSplit::Part(all.count, split.rank, split.ranks);
    record.micro_batch = micro_batch;
    record.rows_in_micro_batch = all.count;
    record.fraction_of_micro_batch =
        static_cast<double>(own.count) / static_cast<double>(all.count);
    record.fraction_of_step = static_cast<double>(own.count) / static_cast<double>(record.rows);
    record.first_row = all.first + (own.count > 0 ? own.first : 0);
    record.position += record.first_row;
    record.rows = std::max<int64_t>(own.count, 1);
    return record;
  }

  LAMINA_HOST_DEVICE int64_t RowsBefore(int64_t step) const {
    return wraps ? step * batch_size : step / per_epoch() * rows + step % per_epoch() * batch_size;
  }
};

}  // namespace lamina

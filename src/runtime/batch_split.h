#pragma once

#include <algorithm>
#include <cstdint>

#include "base/align.h"

namespace lamina {

// How a training batch is split. It is cut into micro-batches, which run one after another, and
// each micro-batch is cut into a data-parallel shard for each rank.
struct BatchSplit {
  struct Range {
    int64_t first, count;
  };

  int rank = 0;
  int ranks = 1;
  int micro_batches = 1;

  bool whole() const { return ranks == 1 && micro_batches == 1; }
  // The rows of the largest shard, for which the net is planned.
  int64_t ShardRows(int64_t batch_size) const {
    return CeilDiv(CeilDiv(batch_size, micro_batches), ranks);
  }

  // Splits `count` into `parts` ranges whose sizes differ by at most one, and returns number
  // `index`. The larger ranges come first.
  static Range Part(int64_t count, int64_t index, int64_t parts) {
    const int64_t extra = count % parts;
    return {count / parts * index + std::min(index, extra),
            count / parts + (index < extra ? 1 : 0)};
  }
};

}  // namespace lamina

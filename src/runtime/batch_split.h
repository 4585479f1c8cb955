#pragma once

#include <algorithm>
#include <cstdint>

#include "base/align.h"

namespace lamina {

// How a training batch is cut up: into passes, which run in turn, and each of those among the
// ranks.
struct BatchSplit {
  struct Range {
    int64_t first, count;
  };

  int rank = 0;
  int ranks = 1;
  int micro_batches = 1;

  bool whole() const { return ranks == 1 && micro_batches == 1; }
  // The rows that the net has room for.
  int64_t ShardRows(int64_t batch_size) const {
    return CeilDiv(CeilDiv(batch_size, micro_batches), ranks);
  }

  // One of `parts` that differ by one at most. The larger come first.
  static Range Part(int64_t count, int64_t index, int64_t parts) {
    const int64_t extra = count % parts;
    return {count / parts * index + std::min(index, extra),
            count / parts + (index < extra ? 1 : 0)};
  }
};

}  // namespace lamina

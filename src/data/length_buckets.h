// A net is planned for a fixed number of steps. Padded rows run in the shortest of a few such nets,
// their length buckets, and rows of similar length are batched together.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "data/batches.h"
#include "lamina/random.h"

namespace lamina {

// The steps of the bucket for a row of that length: 8, 16, 24, 32, 48, 64, 96 and so on, or `most`.
int64_t BucketFor(int64_t length, int64_t most);
// Those that some row needs, in rising order.
std::vector<int64_t> BucketsFor(std::span<const int32_t> lengths, int64_t most);

// The order of a net's rows in each epoch, in place of RowOrder. It depends only on the seed and
// the epoch, so a resumed run and all ranks have the same. Any thread may use it.
class LengthOrder {
 public:
  enum class Kind {
    kAsGiven,
    kSorted,    // All rows are sorted, and cut into batches.
    kShuffled,  // The rows are shuffled, and then each run of some batches is sorted.
  };

  LengthOrder(std::vector<int32_t> lengths, const Batches& batches, Kind kind, Random random)
      : lengths_(std::move(lengths)), batches_(batches), kind_(kind), random_(random) {}

  // As in RowOrder.
  int64_t RowOf(const StepInfo& step, int64_t batch_row) const;
  // Of the whole batch, however it is split.
  int64_t LongestIn(int64_t step) const;

 private:
  std::vector<int64_t> OrderOf(int64_t epoch) const;

  std::vector<int32_t> lengths_;
  Batches batches_;
  Kind kind_;
  Random random_;
  mutable std::mutex mutex_;
  mutable std::map<int64_t, std::vector<int64_t>> recent_;  // By epoch.
};

}  // namespace lamina

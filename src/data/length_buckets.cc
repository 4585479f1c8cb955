#include "data/length_buckets.h"

#include <algorithm>
#include <bit>
#include <set>

#include "runtime/shuffle.h"

namespace lamina {

int64_t BucketFor(int64_t length, int64_t most) {
  const auto power = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(length, 8)));
  const int64_t between = power / 4 * 3;
  return std::min(power > 16 && length <= between ? between : power, most);
}

std::vector<int64_t> BucketsFor(std::span<const int32_t> lengths, int64_t most) {
  std::set<int64_t> buckets;
  for (const int32_t length : lengths) buckets.insert(BucketFor(length, most));
  return {buckets.begin(), buckets.end()};
}

int64_t LengthOrder::RowOf(const StepInfo& step, int64_t batch_row) const {
  const int64_t position = step.position + batch_row % step.rows;
  if (kind_ == Kind::kAsGiven) return position % batches_.rows;
  const int64_t epoch = step.epoch + position / batches_.rows;
  const std::lock_guard lock(mutex_);
  if (!recent_.contains(epoch)) {
    std::erase_if(recent_, [&](const auto& other) { return std::abs(other.first - epoch) > 1; });
    recent_[epoch] = OrderOf(epoch);
  }
  return recent_[epoch][position % batches_.rows];
}

int64_t LengthOrder::LongestIn(int64_t step) const {
  const StepInfo batch = batches_.At(step);
  int32_t longest = 0;
  for (int64_t i = 0; i < batch.rows; ++i) longest = std::max(longest, lengths_[RowOf(batch, i)]);
  return longest;
}

std::vector<int64_t> LengthOrder::OrderOf(int64_t epoch) const {
  // With more, a row would keep meeting the same few others; with fewer, there is more padding.
  constexpr int64_t kBatchesSortedTogether = 32;
  const bool shuffles = kind_ == Kind::kShuffled;
  const Random random = random_.Fork(epoch);
  const Permutation of_rows(random.Fork(0), batches_.rows);
  std::vector<int64_t> rows(batches_.rows);
  for (int64_t i = 0; i < batches_.rows; ++i) rows[i] = shuffles ? of_rows[i] : i;

  // The rows of a short last batch stay where they are.
  const int64_t size = batches_.batch_size;
  const int64_t whole = batches_.rows / size;
  const int64_t together = shuffles ? kBatchesSortedTogether : whole;
  for (int64_t first = 0; first < whole; first += together) {
    std::stable_sort(rows.begin() + first * size,
                     rows.begin() + std::min(first + together, whole) * size,
                     [&](int64_t a, int64_t b) { return lengths_[a] < lengths_[b]; });
  }
  // Training then sees all lengths in turn, and the ranks of an evaluation get equal work.
  const Permutation of_batches(random.Fork(1), whole);
  std::vector<int64_t> order = rows;
  for (int64_t i = 0; i < whole; ++i)
    std::copy_n(rows.begin() + of_batches[i] * size, size, order.begin() + i * size);
  return order;
}

}  // namespace lamina

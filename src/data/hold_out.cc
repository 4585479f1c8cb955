#include "data/hold_out.h"

#include <algorithm>
#include <cstring>

#include "runtime/shuffle.h"

namespace lamina {
namespace {

// Returns the rows that are marked, and closes up the rest.
Blob Extract(Blob& blob, const std::vector<bool>& marked, int64_t count) {
  if (blob.empty()) return blob;
  if (blob.memory().use_count() > 1) blob = blob.To(Cpu());  // Others must not see the rows move.
  Blob taken(blob.shape().Row().Batched(count), blob.dtype());
  const int64_t row_bytes = blob.bytes() / blob.shape()[0];
  auto* from = static_cast<char*>(blob.raw());
  char* keep = from;
  auto* take = static_cast<char*>(taken.raw());
  for (const bool goes : marked) {
    char*& to = goes ? take : keep;
    std::memmove(to, from, row_bytes);
    to += row_bytes;
    from += row_bytes;
  }
  blob = blob.Rows(0, blob.shape()[0] - count);
  return taken;
}

}  // namespace

std::vector<bool> PickHeldOut(int64_t rows, int64_t count, Random random) {
  const Permutation order(random, rows);
  std::vector<bool> held(rows);
  for (int64_t i = 0; i < count; ++i) held[order[i]] = true;
  return held;
}

std::vector<bool> PickFold(int64_t rows, std::span<const int64_t> classes, int folds, int fold,
                           Random random) {
  const Permutation shuffled(random, rows);
  std::vector<int64_t> order(rows);
  for (int64_t i = 0; i < rows; ++i) order[i] = shuffled[i];
  if (!classes.empty())
    std::ranges::stable_sort(order, {}, [&](int64_t row) { return classes[row]; });
  std::vector<bool> held(rows);
  for (int64_t i = fold; i < rows; i += folds) held[order[i]] = true;
  return held;
}

Dataset HoldOut(Dataset& data, const std::vector<bool>& held) {
  const int64_t count = std::count(held.begin(), held.end(), true);
  return {Extract(data.features, held, count), Extract(data.labels, held, count)};
}

std::vector<int64_t> RowsMarked(const std::vector<bool>& held, bool mark) {
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < std::ssize(held); ++row) {
    if (held[row] == mark) rows.push_back(row);
  }
  return rows;
}

}  // namespace lamina

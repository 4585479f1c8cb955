#include "data/copies.h"

#include <algorithm>
#include <unordered_map>

#include "base/digest.h"
#include "runtime/shuffle.h"

namespace lamina {
namespace {

// The bytes of a row: one string for each array.
using RowBytes = std::vector<std::string>;

RowBytes BytesOfRow(const ComparableRows& arrays, int64_t row) {
  RowBytes bytes;
  for (const ComparableArray& array : arrays) bytes.push_back(array.row(row));
  return bytes;
}

int64_t MostRowsToCheck(const ComparableRows& arrays) {
  constexpr int64_t kMostBytes = 16 << 20;
  int64_t row_bytes = 1;
  for (const std::string& part : BytesOfRow(arrays, 0)) row_bytes += std::ssize(part);
  return std::clamp<int64_t>(kMostBytes / row_bytes, 50, 4000);
}

std::vector<RowBytes> SampleOf(const ComparableRows& arrays) {
  const int64_t count = std::min(arrays[0].rows, MostRowsToCheck(arrays));
  const Permutation order(Random(0), arrays[0].rows);
  std::vector<RowBytes> sample;
  for (int64_t i = 0; i < count; ++i) sample.push_back(BytesOfRow(arrays, order[i]));
  return sample;
}

// Each column is shuffled on its own, which gives rows that are copies only by chance. There may be
// more of them than the sample has, so that their share is known well.
std::vector<RowBytes> WithShuffledColumns(const std::vector<RowBytes>& sample,
                                          const ComparableRows& arrays) {
  std::vector<RowBytes> mixed(MostRowsToCheck(arrays), sample[0]);
  uint64_t draws = 0;
  for (RowBytes& row : mixed) {
    for (size_t a = 0; a < arrays.size(); ++a) {
      const size_t size = arrays[a].cell_bytes;
      for (size_t at = 0; at < row[a].size(); at += size)
        sample[Random(1).Bits(draws++) % sample.size()][a].copy(&row[a][at], size, at);
    }
  }
  return mixed;
}

enum class Compared { kFeatures, kFeaturesAndLabels };

// How many of `wanted` are among one in `stride` of the training rows.
int64_t CountAmong(const std::vector<RowBytes>& wanted, const ComparableRows& trained,
                   Compared compared, int64_t stride = 1) {
  const auto hash_of = [&](const RowBytes& row) {
    uint64_t hash = 0;
    for (size_t a = 0; a < row.size(); ++a) {
      if (compared == Compared::kFeaturesAndLabels || !trained[a].labels)
        hash = Random(hash).Bits(std::hash<std::string>()(row[a]));
    }
    return hash;
  };
  std::unordered_map<uint64_t, int64_t> counts;
  for (const RowBytes& row : wanted) ++counts[hash_of(row)];
  int64_t found = 0;
  for (int64_t row = 0; row < trained[0].rows && !counts.empty(); ++row) {
    if (Random(2).Bits(row) % stride != 0) continue;
    if (const auto match = counts.extract(hash_of(BytesOfRow(trained, row))))
      found += match.mapped();
  }
  return found;
}

}  // namespace

ComparableArray Comparable(const Blob& blob, bool labels) {
  const int64_t size = blob.bytes() / blob.shape()[0];
  return {
      blob.shape()[0], static_cast<size_t>(SizeOf(blob.dtype())), labels,
      [blob, size](int64_t row) { return std::string(RawBytes(blob).substr(row * size, size)); }};
}

std::optional<CopiedRows> FindCopies(const ComparableRows& trained,
                                     const ComparableRows& held_out) {
  if (trained.empty() || trained.size() != held_out.size()) return std::nullopt;
  const std::vector<RowBytes> sample = SampleOf(held_out);
  const int64_t checked = std::ssize(sample);
  const int64_t too_many = std::max<int64_t>(checked / 10, 2);
  // Most data has no copies, which a part of the training rows shows: that many would give 40 in
  // it.
  const int64_t stride = std::max<int64_t>(too_many / 40, 1);
  int64_t copies = CountAmong(sample, trained, Compared::kFeaturesAndLabels, stride);
  if (2 * copies * stride < too_many) return std::nullopt;
  if (stride > 1) copies = CountAmong(sample, trained, Compared::kFeaturesAndLabels);
  if (copies < too_many) return std::nullopt;
  const std::vector<RowBytes> mixed = WithShuffledColumns(sample, held_out);
  const int64_t by_chance =
      CountAmong(mixed, trained, Compared::kFeatures) * checked / std::ssize(mixed);
  if (copies < 2 * by_chance || copies - by_chance < too_many) return std::nullopt;
  return CopiedRows{copies, checked};
}

}  // namespace lamina

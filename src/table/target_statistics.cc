#include "table/target_statistics.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <unordered_map>

#include "base/parallel.h"
#include "lamina/random.h"

namespace lamina {
namespace {

constexpr int kFolds = 10;

// For each key, and last for all others: the sums of the signal's parts, and then the rows.
class Tally {
 public:
  Tally(const FoundStatisticsProto& statistics, const TargetSignal& signal)
      : signal_(&signal), width_(signal.size() + 1), sums_((statistics.key_size() + 1) * width_) {}

  void Add(size_t key, int64_t row) {
    for (size_t part = 0; part + 1 < width_; ++part)
      sums_[key * width_ + part] += signal_->Of(row, static_cast<int>(part));
    ++sums_[(key + 1) * width_ - 1];
  }
  void Subtract(const Tally& part) {
    std::ranges::transform(sums_, part.sums_, sums_.begin(), std::minus<>());
  }

  // Standardised over the rows of `whole`, of which these are all or some. Where the rarest keys
  // were not kept, one that is as rare in these rows counts as unseen too.
  std::vector<float> Features(const Tally& whole) const {
    double fewest = HUGE_VAL;
    for (size_t key = 0; key + 1 < keys(); ++key) fewest = std::min(fewest, whole.RowsOf(key));
    if (whole.RowsOf(keys() - 1) == 0) fewest = 0;
    std::vector<float> features(sums_.size());
    for (size_t part = 0; part < width_; ++part) {
      double rows = 0;
      double sum = 0;
      double squares = 0;
      for (size_t key = 0; key < keys(); ++key) {
        const double value = whole.Raw(key, part, fewest);
        rows += whole.RowsOf(key);
        sum += whole.RowsOf(key) * value;
        squares += whole.RowsOf(key) * value * value;
      }
      const double mean = sum / rows;
      const double deviation = std::sqrt(std::max(squares / rows - mean * mean, kLeastVariance));
      for (size_t key = 0; key < keys(); ++key)  // Two decimals keep a model's text short.
        features[key * width_ + part] =
            static_cast<float>(std::round(100 * (Raw(key, part, fewest) - mean) / deviation) / 100);
    }
    return features;
  }

 private:
  // Differences between the folds would otherwise be blown up, where the keys hardly differ.
  static constexpr double kLeastVariance = 0.04;

  size_t keys() const { return sums_.size() / width_; }
  double RowsOf(size_t key) const { return sums_[(key + 1) * width_ - 1]; }
  double Raw(size_t key, size_t part, double fewest_rows) const {
    const double rows = RowsOf(key);
    if (rows < fewest_rows || key + 1 == keys()) return 0;
    return part + 1 == width_ ? std::log1p(rows) : sums_[key * width_ + part] / (rows + kPriorRows);
  }

  const TargetSignal* signal_;
  size_t width_;
  std::vector<double> sums_;
};

// All those that have at least some number of rows, which is as small as `most` allows.
std::vector<int64_t> KeysToKeep(const TableEncoder& encoder, std::span<const int64_t> rows,
                                const FoundStatisticsProto& statistics, size_t most) {
  std::unordered_map<int64_t, int64_t> counts;
  for (const int64_t row : rows) ++counts[encoder.KeyOf(statistics, row)];
  counts.erase(-1);
  std::vector<int64_t> sizes;
  for (const auto& [key, count] : counts) sizes.push_back(count);
  std::ranges::sort(sizes, std::greater<>());
  const int64_t too_few = sizes.size() > most ? sizes[most] : 0;
  std::vector<int64_t> keys;
  for (const auto& [key, count] : counts) {
    if (count > too_few) keys.push_back(key);
  }
  std::ranges::sort(keys);
  return keys;
}

}  // namespace

void FindStatistics(const TableEncoder& encoder, const TargetSignal& signal,
                    std::span<const int64_t> rows, FoundStatisticsProto& statistics) {
  constexpr size_t kMostNumbers = 1'600'000;  // Of all the statistics. They take about 10 MB.
  const size_t most = kMostNumbers / encoder.found().statistics_size() / (signal.size() + 2);
  const std::vector<int64_t> keys = KeysToKeep(encoder, rows, statistics, most);
  statistics.mutable_key()->Assign(keys.begin(), keys.end());
  Tally tally(statistics, signal);
  for (const int64_t row : rows) tally.Add(encoder.PositionOf(statistics, row), row);
  const std::vector<float> features = tally.Features(tally);
  const auto last = features.end() - (signal.size() + 1);
  statistics.mutable_value()->Assign(features.begin(), last);
  statistics.mutable_otherwise()->Assign(last, features.end());
}

// Where whole groups are held out for testing, a row does not see its own group either.
OutOfFoldStatistics FindOutOfFoldStatistics(const TableData& data, const TableEncoder& encoder,
                                            const TargetSignal& signal,
                                            std::span<const int64_t> rows) {
  const auto& all = encoder.found().statistics();
  OutOfFoldStatistics folds{std::vector<uint8_t>(data.size()),
                            std::vector<std::vector<float>>(all.size())};
  const bool grouped = data.split_key && data.split_key->kind == CATEGORY;
  for (const int64_t row : rows) {
    const auto unit = grouped ? static_cast<int64_t>(data.split_key->values[row]) : row;
    folds.fold_of_row[row] = Random(0).Bits(unit) % kFolds;
  }
  ParallelEach(all.size(), std::ssize(rows), [&](int64_t s) {
    const FoundStatisticsProto& statistics = all[static_cast<int>(s)];
    Tally whole(statistics, signal);
    std::vector<Tally> parts(kFolds, whole);
    for (const int64_t row : rows) {
      const size_t position = encoder.PositionOf(statistics, row);
      whole.Add(position, row);
      parts[folds.fold_of_row[row]].Add(position, row);
    }
    for (const Tally& part : parts) {
      Tally others = whole;
      others.Subtract(part);
      std::ranges::copy(others.Features(whole), std::back_inserter(folds.values[s]));
    }
  });
  return folds;
}

}  // namespace lamina

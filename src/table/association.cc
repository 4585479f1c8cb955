#include "table/association.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <unordered_map>

#include "lamina/random.h"

namespace lamina {
namespace {

using Levels = Association::Levels;

Levels Numbered(size_t count, const std::function<uint64_t(size_t)>& key) {
  std::unordered_map<uint64_t, int32_t> numbers;
  Levels levels;
  for (size_t i = 0; i < count; ++i)
    levels.push_back(
        numbers.try_emplace(key(i), static_cast<int32_t>(numbers.size())).first->second);
  return levels;
}

std::vector<float> CountsOf(const Levels& levels) {
  std::vector<float> counts(std::ranges::max(levels) + 1);
  for (const int32_t level : levels) ++counts[level];
  return counts;
}

}  // namespace

TargetSignal::TargetSignal(const TableLabels& labels, const TableFindingsProto& found,
                           std::span<const int64_t> rows)
    : labels_(&labels) {
  const std::vector<const FoundColumnProto*> targets = TargetsOf(found);
  for (size_t t = 0; t < targets.size(); ++t) {
    if (targets[t]->kind() == NUMBER) {
      parts_.push_back({t, -1, targets[t]->mean(), 1 / targets[t]->std()});
      continue;
    }
    std::vector<Part> classes;
    for (int32_t c = 0; c < targets[t]->category_size(); ++c) classes.push_back({t, c, 0, 0});
    for (const int64_t row : rows) ++classes[static_cast<size_t>(labels.ValueOf(t, row))].mean;
    std::ranges::stable_sort(classes, std::greater<>(), &Part::mean);
    classes.resize(classes.size() == 2 ? 1 : std::min(classes.size(), kMostClasses));
    double variance = 0;
    for (Part& part : classes) {
      part.mean /= static_cast<double>(rows.size());
      variance += part.mean * (1 - part.mean) / static_cast<double>(classes.size());
    }
    for (const Part& part : classes)
      parts_.push_back({t, part.of_class, part.mean, 1 / std::sqrt(variance)});
  }
}

double TargetSignal::Of(int64_t row, int part) const {
  const Part& own = parts_[part];
  const double value = labels_->ValueOf(own.target, row);
  return ((own.of_class < 0 ? value : value == own.of_class ? 1 : 0) - own.mean) * own.per_std;
}

Association::Association(const TargetSignal& signal, std::span<const int64_t> rows)
    : parts_(signal.size()) {
  constexpr size_t kMostRows = 30'000;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (Random(0).Bits(i) % rows.size() >= kMostRows) continue;
    rows_.push_back(rows[i]);
    for (int part = 0; part < signal.size(); ++part)
      targets_.push_back(static_cast<float>(signal.Of(rows[i], part)));
  }
}

Levels Association::ByValue(const Column& column) const {
  return Numbered(rows_.size(), [&](size_t i) {
    const double value = column.values[rows_[i]];
    return std::isnan(value) ? UINT64_MAX : std::bit_cast<uint64_t>(value);
  });
}

// A value that fills a bin by itself, such as 0 among rare others, shares it with no other.
Levels Association::ByRank(const Column& column, int bins) const {
  std::vector<double> sorted;
  for (const int64_t row : rows_) {
    if (!std::isnan(column.values[row])) sorted.push_back(column.values[row]);
  }
  std::ranges::sort(sorted);
  return Numbered(rows_.size(), [&](size_t i) {
    const double value = column.values[rows_[i]];
    if (std::isnan(value)) return UINT64_MAX;
    const auto ties = std::ranges::equal_range(sorted, value);
    const auto below = static_cast<uint64_t>(ties.begin() - sorted.begin());
    return ties.size() * bins >= sorted.size() ? bins + below : below * bins / sorted.size();
  });
}

Association::Matrix Association::SumsByLevel(const Matrix& values, const Levels& levels) const {
  Matrix sums((std::ranges::max(levels) + 1) * parts_);
  for (size_t i = 0; i < levels.size(); ++i) {
    for (size_t part = 0; part < parts_; ++part)
      sums[levels[i] * parts_ + part] += values[i * parts_ + part];
  }
  return sums;
}

// Under chance it is chi-squared, so its mean and one standard deviation are taken off.
double Association::Excess(const Levels& levels) const {
  const std::vector<float> counts = CountsOf(levels);
  const Matrix sums = SumsByLevel(targets_, levels);
  double between = 0;
  for (size_t i = 0; i < sums.size(); ++i) between += sums[i] * sums[i] / counts[i / parts_];
  const double degrees = static_cast<double>(counts.size()) - 1;
  return std::max(between / static_cast<double>(parts_) - degrees - std::sqrt(2 * degrees), 0.0);
}

Association::Matrix Association::LeaveOneOutMeans(const Matrix& values,
                                                  const Levels& levels) const {
  const std::vector<float> counts = CountsOf(levels);
  const Matrix sums = SumsByLevel(values, levels);
  Matrix means(values.size());
  for (size_t i = 0; i < levels.size(); ++i) {
    const float others = counts[levels[i]] - 1 + static_cast<float>(kPriorRows);
    for (size_t part = 0; part < parts_; ++part)
      means[i * parts_ + part] =
          (sums[levels[i] * parts_ + part] - values[i * parts_ + part]) / others;
  }
  return means;
}

// With the best factor for the means, so that too little shrinkage costs nothing.
double Association::Explained(const Matrix& values, const Levels& levels) const {
  const Matrix means = LeaveOneOutMeans(values, levels);
  const double covariance = std::inner_product(means.begin(), means.end(), values.begin(), 0.0);
  const double squares = std::inner_product(means.begin(), means.end(), means.begin(), 0.0);
  return covariance > 0 ? covariance * covariance / squares / static_cast<double>(values.size())
                        : 0;
}

double Association::Explained(const Levels& levels) const { return Explained(targets_, levels); }

double Association::ExplainedByPair(const Levels& first, const Levels& second) const {
  Matrix residuals = targets_;
  for (const Levels* levels : {&first, &second})
    std::ranges::transform(residuals, LeaveOneOutMeans(residuals, *levels), residuals.begin(),
                           std::minus<>());
  return Explained(residuals, Numbered(rows_.size(), [&](size_t i) {
                     return static_cast<uint64_t>(first[i]) << 32 |
                            static_cast<uint64_t>(second[i]);
                   }));
}

}  // namespace lamina

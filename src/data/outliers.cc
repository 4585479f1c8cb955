#include "data/outliers.h"

#include <algorithm>
#include <cmath>

namespace lamina {

Outliers FindOutliers(std::span<const double> values) {
  constexpr size_t kFewestValues = 10;
  constexpr size_t kMostOutliers = 5;
  constexpr size_t kMostSorted = 10'000;
  constexpr double kGap = 10;
  if (values.size() < kFewestValues) return {};
  std::vector<double> sample;
  for (size_t i = 0; i < values.size(); i += values.size() / kMostSorted + 1)
    sample.push_back(values[i]);
  const auto middle = sample.begin() + std::ssize(sample) / 2;
  std::ranges::nth_element(sample, middle);
  const auto distance = [median = *middle](double value) { return std::abs(value - median); };

  std::vector<double> far(std::min(kMostOutliers, values.size() / kFewestValues) + 1);
  std::partial_sort_copy(values.begin(), values.end(), far.begin(), far.end(),
                         [&](double a, double b) { return distance(a) > distance(b); });
  const auto gap = std::adjacent_find(far.rbegin(), far.rend(), [&](double inner, double outer) {
    return distance(inner) > 0 && distance(outer) > kGap * distance(inner);
  });
  if (gap == far.rend()) return {};

  Outliers found{{}, *gap, *gap};
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (distance(values[i]) > distance(*gap)) {
      found.indices.push_back(i);
    } else {
      found.least = std::min(found.least, values[i]);
      found.most = std::max(found.most, values[i]);
    }
  }
  std::ranges::stable_sort(found.indices, std::greater<>(),
                           [&](int64_t i) { return distance(values[i]); });
  return found;
}

}  // namespace lamina

#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lamina {

struct Outliers {
  std::vector<int64_t> indices{};  // The farthest first.
  double least = 0;                // Of the other values.
  double most = 0;
};

// Up to five values that each lie over ten times as far from the median as any of the rest. A long
// tail seldom has such a gap, and a typing error, a code or a total usually does.
Outliers FindOutliers(std::span<const double> values);

}  // namespace lamina

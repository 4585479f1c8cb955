// The settings that a sweep tries.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lamina/random.h"

namespace lamina::sweep {

struct Range {
  // The value that lies `share` of the way from `low` to `high`, on the range's own scale.
  double Interpolate(double share) const;

  double low;
  double high;
  bool logarithmic;
  bool whole;  // Only whole numbers are drawn.
};

// A field of the job, with a list of values or else a range.
struct Variable {
  // From "PATH=A,B,C", "PATH=LOW..HIGH" or "PATH=log:LOW..HIGH". Throws Error at anything else.
  static Variable Parse(const std::string& text);

  std::string path;
  std::vector<std::string> values{};
  std::optional<Range> range{};
};

// A value for each variable, as --set takes it.
using Settings = std::vector<std::string>;

inline constexpr int64_t kMostSettings = 10'000;

// Every combination, with the last variable changing fastest.
std::vector<Settings> Grid(const std::vector<Variable>& variables);

// `count` different combinations at random, or all if there are no more. A greater count starts
// with the same ones.
std::vector<Settings> Sample(const std::vector<Variable>& variables, int64_t count, Random random);

}  // namespace lamina::sweep

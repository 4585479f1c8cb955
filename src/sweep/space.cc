#include "sweep/space.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <string_view>

#include "base/fail.h"
#include "base/text.h"
#include "table/cells.h"

namespace lamina::sweep {
namespace {

std::optional<double> FiniteNumber(std::string_view text) {
  double number = NAN;
  const bool whole_text = std::from_chars(text.begin(), text.end(), number).ptr == text.end();
  return whole_text && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

// Nothing if it is no range, as the path "../x.npy" is not.
std::optional<Range> ParseRange(std::string_view text) {
  constexpr std::string_view kLog = "log:";
  const bool logarithmic = text.starts_with(kLog);
  if (logarithmic) text.remove_prefix(kLog.size());
  const size_t dots = std::min(text.find(".."), text.size());
  const std::optional<double> low = FiniteNumber(text.substr(0, dots));
  const std::optional<double> high = FiniteNumber(text.substr(std::min(dots + 2, text.size())));
  if (!low || !high) {
    if (logarithmic) Fail("log: needs a range after it, as in log:1e-4..1e-2");
    return std::nullopt;
  }
  if (*low >= *high) Fail("a range goes from its lower end to its higher");
  if (logarithmic && *low <= 0) Fail("a log: range must lie above 0");
  return Range{*low, *high, logarithmic, *low == std::floor(*low) && *high == std::floor(*high)};
}

// At the commas that are outside all brackets. A value loses the square brackets around it.
std::vector<std::string> SplitValues(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  for (const char c : text) {
    depth += c == '[' || c == '(' || c == '{' ? 1 : c == ']' || c == ')' || c == '}' ? -1 : 0;
    if (c == ',' && depth == 0) {
      values.emplace_back();
    } else {
      values.back().push_back(c);
    }
  }
  if (depth != 0) Fail("its brackets do not match");
  for (std::string& value : values) {
    const std::string_view own = Trimmed(value);
    const bool wrapped = own.starts_with('[') && own.ends_with(']');
    value = std::string(wrapped ? own.substr(1, own.size() - 2) : own);
  }
  return values;
}

// With so few digits that a person can read it and type it.
std::string Draw(const Range& range, double uniform) {
  const double end = range.whole ? range.high + 1 : range.high;
  const double value = Range{range.low, end, range.logarithmic, range.whole}.Interpolate(uniform);
  if (range.whole) return fmt::format("{:.0f}", std::min(std::floor(value), range.high));
  const double size = std::max(std::abs(range.low), std::abs(range.high));
  const int digits = 4 + static_cast<int>(std::max(std::log10(size / (end - range.low)), 0.0));
  const double rounded = FiniteNumber(fmt::format("{:.{}g}", value, digits)).value_or(value);
  return fmt::to_string(std::clamp(rounded, range.low, range.high));
}

// Infinity if there is a range.
double GridSize(const std::vector<Variable>& variables) {
  double size = 1;
  for (const Variable& variable : variables)
    size *= variable.range ? HUGE_VAL : static_cast<double>(variable.values.size());
  return size;
}

}  // namespace

double Range::Interpolate(double share) const {
  return logarithmic ? low * std::pow(high / low, share) : std::lerp(low, high, share);
}

Variable Variable::Parse(const std::string& text) {
  return At("--vary " + text, [&] {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos)
      Fail("it must be a path and its values, as in updater.learning_rate.base_lr=0.001,0.01");
    Variable variable{text.substr(0, equals)};
    const std::vector<std::string> values = SplitValues(std::string_view(text).substr(equals + 1));
    for (const std::string& value : values) {
      if (std::ranges::count(values, value) > 1) Fail("it has the value \"{}\" twice", value);
      variable.range = ParseRange(value);
      if (variable.range && values.size() > 1) Fail("a range cannot be one of several values");
    }
    if (!variable.range) variable.values = values;
    return variable;
  });
}

std::vector<Settings> Grid(const std::vector<Variable>& variables) {
  for (const Variable& variable : variables) {
    if (variable.range)
      Fail("--vary {} is a range, so --trials must say how many settings to draw", variable.path);
  }
  if (GridSize(variables) > kMostSettings) {
    Fail("the grid has {:.0f} settings, and may have {}; --trials N draws N of them at random",
         GridSize(variables), FormatCount(kMostSettings));
  }
  std::vector<Settings> grid(1);
  for (const Variable& variable : variables) {
    std::vector<Settings> longer;
    for (const Settings& start : grid) {
      for (const std::string& value : variable.values) longer.emplace_back(start).push_back(value);
    }
    grid = std::move(longer);
  }
  return grid;
}

std::vector<Settings> Sample(const std::vector<Variable>& variables, int64_t count, Random random) {
  constexpr int64_t kMostDrawsForEach = 100;  // A range of whole numbers may have too few.
  if (GridSize(variables) <= static_cast<double>(count)) return Grid(variables);
  std::vector<Settings> sample;
  std::set<Settings> seen;
  for (int64_t i = 0; std::ssize(sample) < count && i < kMostDrawsForEach * count; ++i) {
    Settings settings;
    for (const auto& [path, values, range] : variables) {
      const Random own = random.Fork(StableHash(path));
      settings.push_back(range ? Draw(*range, own.Uniform(i))
                               : values[own.Bits(i) % values.size()]);
    }
    if (seen.insert(settings).second) sample.push_back(std::move(settings));
  }
  return sample;
}

}  // namespace lamina::sweep

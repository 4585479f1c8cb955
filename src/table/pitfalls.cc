#include "table/pitfalls.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/log.h"
#include "base/text.h"
#include "data/outliers.h"
#include "lamina/random.h"
#include "table/drift.h"

namespace lamina {
namespace {

using Rows = std::vector<int64_t>;

constexpr size_t kEnoughRows = 30;

// Such as -1, -200, -999, 999 or 9999.9.
bool LooksLikeCode(double value) {
  const std::string digits = fmt::format("{}", std::abs(value));
  const bool nines =
      digits.find_first_not_of("9.") == std::string::npos && (value < 0 || value >= 99);
  return nines || value == -1 || (value < 0 && std::fmod(value, 100) == 0);
}

void WarnOfCodes(const TableData& data, const Column& column, const Rows& rows) {
  std::vector<double> sorted;
  for (const int64_t row : rows) {
    if (!std::isnan(column.values[row])) sorted.push_back(column.values[row]);
  }
  std::ranges::sort(sorted);
  if (sorted.size() < kEnoughRows) return;
  for (const bool lowest : {true, false}) {
    const double code = lowest ? sorted.front() : sorted.back();
    const auto run = std::ranges::equal_range(sorted, code);
    const std::span<const double> rest =
        lowest ? std::span(run.end(), sorted.end()) : std::span(sorted.begin(), run.begin());
    if (!LooksLikeCode(code) || rest.empty() || rest.front() == rest.back()) continue;
    const double gap = lowest ? rest.front() - code : code - rest.back();
    const double span = rest.back() - rest.front();
    const bool only_negative =
        lowest && rest.front() >= 0 && run.size() > 1 && (code < -1 || span > 10);
    if (!only_negative && (gap < span / 2 || code == -1 || (run.size() == 1 && gap < 5 * span)))
      continue;
    Warn(
        "{}: column {} has the value {}, and otherwise {} to {}. If it means a missing value, add "
        "--missing {}",
        data.path, Shown(column.name), code, rest.front(), rest.back(), code);
  }
}

// The first or the last row, if its value is the sum of the others, to within their rounding.
std::optional<int64_t> FindTotalRow(const std::vector<double>& values) {
  constexpr size_t kFewestSummed = 5;
  const double sum = std::reduce(values.begin(), values.end());
  const auto is_summed = [](double value) { return value != 0; };
  if (static_cast<size_t>(std::ranges::count_if(values, is_summed)) <= kFewestSummed)
    return std::nullopt;
  const int64_t row =
      std::ranges::max_element(values, {}, [](double value) { return std::abs(value); }) -
      values.begin();
  const bool at_an_end = row == 0 || row + 1 == std::ssize(values);
  const bool adds_up = std::abs(sum - 2 * values[row]) <= 1e-4 * std::abs(values[row]);
  return at_an_end && adds_up ? std::optional(row) : std::nullopt;
}

// In all of the rows, since one among the test rows spoils the score, as one in training does the
// model.
void WarnOfOutlyingValues(const TableData& data, const Column& target) {
  if (target.kind != NUMBER) return;
  const std::vector<double> values = target.values.ToVector();
  const std::optional<int64_t> total = FindTotalRow(values);
  if (total) {
    Warn(
        "{}:{}: the target {} is {}, the sum of all the other rows. If this row is a total, remove "
        "it",
        data.path, data.lines[*total], Shown(target.name), target.values[*total]);
  }
  const auto [rows, least, most] = FindOutliers(values);
  for (const int64_t row : rows) {
    if (row == total) continue;
    Warn(
        "{}:{}: the target {} is {}, and otherwise {} to {}. If it is a mistake, mend it or remove "
        "the row, since it will swamp the model and its score",
        data.path, data.lines[row], Shown(target.name), target.values[row], least, most);
  }
}

// Eight bytes for each cell: its number, or the hash of its text.
ComparableArray CellsOfColumns(std::vector<const Column*> columns, std::span<const int64_t> rows,
                               bool labels) {
  return {std::ssize(rows), sizeof(uint64_t), labels,
          [columns = std::move(columns), rows](int64_t i) {
            std::string bytes;
            for (const Column* column : columns) {
              const double value = column->values[rows[i]];
              const uint64_t key = std::isnan(value) ? UINT64_MAX
                                   : HasSpellings(column->kind)
                                       ? StableHash(column->spellings[static_cast<size_t>(value)])
                                       : std::bit_cast<uint64_t>(value);
              bytes.append(reinterpret_cast<const char*>(&key), sizeof key);
            }
            return bytes;
          }};
}

// How much the targets of neighbouring rows differ: 0 if they agree, and 1 for a random order.
class Unlikeness {
 public:
  Unlikeness(const Column& target, const Rows& rows) : target_(target) {
    std::map<std::string, double> classes;
    for (const std::string& text : target.spellings)
      classes_.push_back(classes.emplace(KeyOf(text), classes.size()).first->second);
    Rows shuffled = rows;
    std::ranges::sort(shuffled, {}, [](int64_t row) { return Random(0).Bits(row); });
    by_chance_ = Sum(shuffled);
  }

  double Of(const Rows& order) const { return by_chance_ > 0 ? Sum(order) / by_chance_ : 1; }
  // Whether agreement is unlikely to be chance.
  bool IsTelling() const { return classes_.empty() || by_chance_ >= 10; }

 private:
  double Sum(const Rows& order) const {
    double sum = 0;
    for (size_t i = 1; i < order.size(); ++i) {
      const double a = target_.values[order[i - 1]];
      const double b = target_.values[order[i]];
      sum += classes_.empty() ? (a - b) * (a - b)
             : classes_[static_cast<size_t>(a)] != classes_[static_cast<size_t>(b)] ? 1
                                                                                    : 0;
    }
    return sum;
  }

  const Column& target_;
  std::vector<double> classes_;
  double by_chance_ = 0;
};

void WarnOfLeak(const TableData& data, const Column& column, Rows rows,
                const Unlikeness& unlikeness) {
  // Categories are put in a random order, since their order in the file might follow the target.
  const auto key = [&](int64_t row) {
    const double value = std::isnan(column.values[row]) ? INFINITY : column.values[row];
    const bool category = column.kind == CATEGORY && !std::isinf(value);
    return std::pair(category ? Random(1).Uniform(static_cast<uint64_t>(value)) : value,
                     Random(0).Bits(row));
  };
  std::vector<std::pair<decltype(key(0)), int64_t>> keyed;
  keyed.reserve(rows.size());
  for (const int64_t row : rows) keyed.emplace_back(key(row), row);
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, rows.begin(), [](const auto& each) { return each.second; });
  const double bound =
      data.target()->kind == CATEGORY ? 0.03 + 4.0 / static_cast<double>(rows.size()) : 0.005;
  if (unlikeness.Of(rows) > bound) return;
  Warn(
      "{}: column {} alone all but gives the target. If it is not known until the target is, it "
      "leaks: add --drop {}",
      data.path, Shown(column.name), Shown(column.name));
}

bool IsInOrder(const Column& column, const Rows& rows) {
  size_t rises = 0;
  size_t falls = 0;
  for (size_t i = 1; i < rows.size(); ++i) {
    rises += column.values[rows[i]] > column.values[rows[i - 1]] ? 1 : 0;
    falls += column.values[rows[i]] < column.values[rows[i - 1]] ? 1 : 0;
  }
  return std::max(rises, falls) >= 10 && 20 * std::min(rises, falls) <= std::max(rises, falls);
}

}  // namespace

void WarnOfPitfalls(const TableData& data, std::span<const int64_t> training_rows,
                    const TableProto& conf) {
  constexpr size_t kMostCells = 60'000;
  for (const Column& target : data.targets) WarnOfOutlyingValues(data, target);
  const size_t count = std::min(
      training_rows.size(),
      std::clamp<size_t>(kMostCells / std::max<size_t>(data.features.size(), 1), 500, 10'000));
  Rows rows(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t begin = i * training_rows.size() / count;
    rows[i] =
        training_rows[begin + Random(2).Bits(i) % ((i + 1) * training_rows.size() / count - begin)];
  }
  if (rows.size() < kEnoughRows) return;
  for (const Column& column : data.features) {
    if (column.kind == NUMBER) WarnOfCodes(data, column, rows);
  }
  if (data.targets.empty()) return;
  if (data.target()->kind == NUMBER) WarnOfCodes(data, *data.target(), rows);
  const Unlikeness unlikeness(*data.target(), rows);
  for (const Column& column : data.features) {
    if (unlikeness.IsTelling() && column.kind != TEXT) WarnOfLeak(data, column, rows, unlikeness);
  }
  if (data.split_key || conf.split().test() == 0) return;
  const auto dated = std::ranges::find_if(data.features, [&](const Column& column) {
    return column.kind == DATE && IsInOrder(column, rows);
  });
  if (dated != data.features.end()) {
    Warn(
        "{}: the rows are in time order, by {}. Random test rows then flatter a model that is to "
        "predict the future: add --split-by-time {}",
        data.path, Shown(dated->name), Shown(dated->name));
  } else if (data.target()->kind == NUMBER && unlikeness.Of(rows) < 0.4) {
    Warn(
        "{}: neighbouring rows have similar targets, as if in time order. Random test rows may "
        "flatter the model; see --split-by-time",
        data.path);
  }
}

void WarnOfPitfallsInNewTable(const TableData& data, const TableFindingsProto& found) {
  for (const Column& target : data.targets) WarnOfOutlyingValues(data, target);
  DriftCheck drift(found);
  drift.Add(data.features);
  drift.Report(data.path);
}

ComparableRows ComparableCells(const TableData& data, std::span<const int64_t> rows,
                               const TableFindingsProto& found) {
  std::vector<const Column*> features;
  auto column = data.features.begin();
  for (const FoundColumnProto& own : found.column()) {
    column = std::ranges::find(column, data.features.end(), own.name(), &Column::name);
    features.push_back(&*column);
  }
  ComparableRows arrays{CellsOfColumns(std::move(features), rows, false)};
  if (!data.targets.empty()) arrays.push_back(CellsOfColumns({data.target()}, rows, true));
  return arrays;
}

}  // namespace lamina

#include "table/findings.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>

#include "base/fail.h"
#include "base/parallel.h"
#include "base/text.h"
#include "lamina/random.h"
#include "table/column_table.h"
#include "table/hashed_text.h"
#include "table/reading_rules.h"
#include "table/supervised_encoding.h"

namespace lamina {
namespace {

using RowSpan = std::span<const int64_t>;

struct Level {
  std::string key;
  std::string text;  // Its most common spelling.
  int64_t count = 0;
  int64_t count_of_text = 0;
};

// In the order of their keys.
std::vector<Level> LevelsOf(const Column& column, RowSpan rows) {
  std::vector<int64_t> counts(column.spellings.size());
  for (const int64_t row : rows) {
    if (!std::isnan(column.values[row])) ++counts[static_cast<size_t>(column.values[row])];
  }
  std::map<std::string, Level> by_key;
  for (size_t i = 0; i < counts.size(); ++i) {
    const std::string key = LabelKey(column.spellings[i], column.style.exact_spelling);
    Level& level = by_key.try_emplace(key, Level{key, column.spellings[i]}).first->second;
    level.count += counts[i];
    if (counts[i] > level.count_of_text)
      std::tie(level.text, level.count_of_text) = std::tie(column.spellings[i], counts[i]);
  }
  std::vector<Level> levels;
  levels.reserve(by_key.size());
  for (auto& [key, level] : by_key) levels.push_back(std::move(level));
  return levels;
}

// Rare categories get no feature, so they are encoded like an unseen one, but for their statistics.
void FindCategories(const Column& column, RowSpan rows, const TableProto& conf,
                    FoundColumnProto& found) {
  constexpr int64_t kMostWithStatistics = 50'000;
  std::vector<Level> levels = LevelsOf(column, rows);
  const int64_t least = std::ssize(levels) > kFewCategories ? 2 : 1;
  std::ranges::stable_sort(levels, std::greater<>(), &Level::count);
  const auto with_rows = [&](int64_t fewest, int64_t most) {
    return std::min<int64_t>(
        std::ranges::count_if(levels, [&](const Level& level) { return level.count >= fewest; }),
        most);
  };
  const int64_t one_hot = with_rows(least, conf.most_categories());
  if (one_hot == 0 || levels[0].count == std::ssize(rows)) return;
  const int64_t known =
      conf.target_statistics() ? std::max(with_rows(1, kMostWithStatistics), one_hot) : one_hot;
  if (known > one_hot) found.set_one_hot(static_cast<int32_t>(one_hot));
  for (const Level& level : std::span(levels).first(known)) found.add_category(level.text);
}

// Finds the bins' edges. They are quantiles in which a value is weighted by the square root of its
// frequency, so that a common value, such as zero, does not take all the bins.
void FindEdges(const std::vector<double>& sorted, int bins,
               google::protobuf::RepeatedField<double>& edges) {
  std::vector<std::pair<double, double>> steps;  // Each value, and the weight up to it.
  for (auto run = sorted.begin(); run != sorted.end();) {
    const auto end = std::upper_bound(run, sorted.end(), *run);
    steps.emplace_back(*run, (steps.empty() ? 0 : steps.back().second) + std::sqrt(end - run));
    run = end;
  }
  if (steps.size() < 3) return;
  int passed = -1;
  for (const auto& [value, weight] : steps) {
    const auto bin = static_cast<int>(bins * (weight - steps[0].second) /
                                      (steps.back().second - steps[0].second));
    if (std::exchange(passed, bin) < bin || std::ssize(steps) <= bins + 1) edges.Add(value);
  }
}

// A point mass among many other values, which no bin would tell from its neighbours.
void FindMode(const std::vector<double>& sorted, FoundColumnProto& found) {
  constexpr int64_t kFewValues = 16;
  constexpr int64_t kTimesTheUsualCount = 10;
  constexpr int64_t kRarest = 50;
  int64_t values = 0;
  int64_t most = 0;
  double mode = 0;
  for (auto run = sorted.begin(); run != sorted.end(); ++values) {
    const auto end = std::upper_bound(run, sorted.end(), *run);
    if (end - run > most) std::tie(mode, most) = std::pair(*run, end - run);
    run = end;
  }
  const int64_t rows = std::ssize(sorted);
  if (values > kFewValues && most * kRarest > rows && most * values > kTimesTheUsualCount * rows &&
      std::abs(mode) < FLT_MAX)
    found.set_mode(static_cast<float>(mode));
}

// Returns whether the numbers vary.
bool FindScale(const Column& column, RowSpan rows, const TableProto& conf,
               FoundColumnProto& found) {
  constexpr size_t kMostSorted = 50'000;
  constexpr int kRankBins = 64;
  const auto is_there = [&](int64_t row) { return !std::isnan(column.values[row]); };
  const auto first = std::ranges::find_if(rows, is_there);
  if (first == rows.end()) return false;
  const double origin = column.values[*first];
  size_t count = 0;
  double sum = 0;
  for (const int64_t row : rows) {
    count += is_there(row) ? 1 : 0;
    sum += is_there(row) ? column.values[row] - origin : 0;
  }
  const double mean = origin + sum / static_cast<double>(count);
  const size_t stride = count / kMostSorted + 1;
  std::vector<double> numbers;
  double squares = 0;
  size_t to_next = 1;
  for (const int64_t row : rows) {
    const double number = column.values[row];
    if (std::isnan(number)) continue;
    squares += (number - mean) * (number - mean);
    if (--to_next > 0) continue;
    numbers.push_back(number);
    to_next = stride == 1 ? 1
                          : 1 + Random(0).Bits(numbers.size()) %
                                    (2 * stride - 1);  // The rows may be periodic.
  }
  const double deviation = std::sqrt(squares / static_cast<double>(count));
  const bool varies = deviation > 1e-300;
  found.set_mean(mean);
  if (varies) found.set_std(deviation);
  if (column.kind == DATE)
    found.set_has_time(
        std::ranges::any_of(numbers, [](double days) { return days != std::floor(days); }));
  const auto middle = numbers.begin() + std::ssize(numbers) / 2;
  conf.bins() > 1 || conf.ranks() ? std::ranges::sort(numbers)
                                  : std::ranges::nth_element(numbers, middle);
  found.set_fill(*middle);
  if (conf.bins() > 1) FindEdges(numbers, conf.bins(), *found.mutable_edge());
  if (conf.ranks()) FindEdges(numbers, kRankBins, *found.mutable_rank_edge());
  if (conf.ranks() && column.kind == NUMBER) FindMode(numbers, found);
  return varies;
}

FoundColumnProto Named(const Column& column) {
  FoundColumnProto found;
  found.set_name(column.name);
  found.set_kind(column.kind);
  if (column.kind == NUMBER && column.style.decimal == ',') found.set_decimal_comma(true);
  return found;
}

std::optional<FoundColumnProto> FindFeature(const Column& column, RowSpan rows,
                                            const TableProto& conf) {
  const int text_features = conf.has_text_features() ? conf.text_features() : kTextFeatures;
  if (column.kind == TEXT && text_features == 0) return std::nullopt;
  FoundColumnProto found = Named(column);
  const auto missing =
      std::ranges::count_if(rows, [&](int64_t row) { return std::isnan(column.values[row]); });
  if (missing == std::ssize(rows)) return std::nullopt;
  if (missing > 0) found.set_has_gaps(true);
  const auto is_binary = [&](int64_t row) {
    return std::isnan(column.values[row]) || column.values[row] == 0 || column.values[row] == 1;
  };
  if (column.kind == NUMBER && std::ranges::all_of(rows, is_binary)) found.set_binary(true);
  if (column.kind == TEXT) {
    FindDocumentFrequencies(column, rows, text_features, found);
    return found;
  }
  if (column.kind == CATEGORY) FindCategories(column, rows, conf, found);
  const bool varies =
      column.kind == CATEGORY ? found.category_size() > 0 : FindScale(column, rows, conf, found);
  return varies || missing > 0 ? std::optional(found) : std::nullopt;
}

FoundColumnProto FindTarget(const TableData& data, const Column& target, RowSpan rows) {
  FoundColumnProto found = Named(target);
  const std::string place = fmt::format("{}: the target {}", data.path, Shown(target.name));
  if (target.kind == NUMBER) {
    if (!FindScale(target, rows, {}, found))
      Fail("{} is {} in every training row, so there is nothing to learn", place, found.mean());
    return found;
  }
  std::vector<Level> levels = LevelsOf(target, rows);
  const auto is_trained = [](const Level& level) { return level.count > 0; };
  if (std::ranges::count_if(levels, is_trained) < 2) {
    Fail("{} is {} in every training row, and classifying needs two classes", place,
         Shown(std::ranges::find_if(levels, is_trained)->text));
  }
  const auto number = [](const Level& level) {
    return ParseNumber(level.key, {}).value_or(INFINITY);
  };
  std::ranges::stable_sort(levels, {}, number);
  for (const Level& level : levels) found.add_category(level.text);
  found.set_fill(
      static_cast<double>(std::ranges::max_element(levels, {}, &Level::count) - levels.begin()));
  return found;
}

void Uncenter(const TableData& data, const std::string& name, TableFindingsProto& found) {
  const auto index = std::ranges::find(data.targets, name, &Column::name) - data.targets.begin();
  if (index == std::ssize(data.targets))
    Fail("uncentered names {}, which is no target", Shown(name));
  FoundColumnProto& target = index == 0 ? *found.mutable_target()
                                        : *found.mutable_other_target(static_cast<int>(index) - 1);
  if (target.mean() <= 0)
    Fail("uncentered names {}, which needs to be numbers with a mean above 0", Shown(name));
  target.set_uncentered(true);
}

}  // namespace

TableFindingsProto FindEncodings(const TableData& data, RowSpan rows, const TableProto& conf) {
  TableFindingsProto found;
  for (const Column& target : data.targets)
    *(found.has_target() ? found.add_other_target() : found.mutable_target()) =
        FindTarget(data, target, rows);
  for (const std::string& name : conf.uncentered()) Uncenter(data, name, found);
  if (data.weight) {
    FindScale(*data.weight, rows, {}, *found.mutable_weight() = Named(*data.weight));
    if (found.weight().mean() <= 0)
      Fail("{}: the weight {} is 0 in every training row", data.path, Shown(data.weight->name));
  }
  std::vector<std::optional<FoundColumnProto>> columns(data.features.size());
  ParallelEach(std::ssize(columns), std::ssize(rows),
               [&](int64_t c) { columns[c] = FindFeature(data.features[c], rows, conf); });
  for (std::optional<FoundColumnProto>& column : columns) {
    if (column) *found.add_column() = std::move(*column);
  }
  RecordReading(data, found);
  if (found.column().empty()) {
    ShowColumns(data, found);
    Fail(
        "{}: no column is left to learn from: there is none but the target, ids, constants and "
        "free text. See --column and --separator",
        data.path);
  }
  FindSupervisedEncodings(data, rows, conf, found);
  *found.mutable_format() = data.format;
  found.set_rows(data.size());
  found.mutable_column_name()->Add(data.column_names.begin(), data.column_names.end());
  return found;
}

std::vector<std::pair<std::string, std::string>> DroppedColumns(const TableData& data,
                                                                const TableFindingsProto& found) {
  std::set<std::string> used;
  for (const FoundColumnProto& column : found.column()) used.insert(column.name());
  std::map<std::string, std::string> reasons = data.dropped;
  for (const Column& column : data.features) {
    if (used.contains(column.name)) continue;
    const bool empty =
        std::ranges::all_of(column.values.All(), [](double value) { return std::isnan(value); });
    reasons[column.name] = empty                                           ? "empty"
                           : column.kind == TEXT                           ? kFreeText
                           : std::ssize(column.spellings) > kFewCategories ? "no value recurs"
                                                                           : "a constant";
  }
  if (data.weight) reasons.erase(data.weight->name);
  std::vector<std::pair<std::string, std::string>> dropped;
  for (const std::string& name : data.column_names) {
    if (reasons.contains(name)) dropped.emplace_back(name, reasons[name]);
  }
  return dropped;
}

}  // namespace lamina

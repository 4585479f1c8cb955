#include "table/column_table.h"

#include <fmt/ranges.h>

#include <chrono>
#include <cmath>
#include <map>

#include "base/log.h"
#include "base/text.h"
#include "table/encoder.h"
#include "table/findings.h"
#include "table/labels.h"

namespace lamina {
namespace {

constexpr size_t kMostShownColumns = 100;

template <class Texts>
std::string FirstFew(const Texts& texts) {
  constexpr size_t kMostListed = 3;
  std::vector<std::string> names;
  for (const std::string& text : texts) {
    names.push_back(names.size() < kMostListed ? Shown(text) : "...");
    if (names.size() > kMostListed) break;
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

std::string DayText(double days) {
  const std::chrono::year_month_day day(
      std::chrono::sys_days(std::chrono::days(std::lround(std::floor(days)))));
  return fmt::format("{}-{:02}-{:02}", static_cast<int>(day.year()),
                     static_cast<unsigned>(day.month()), static_cast<unsigned>(day.day()));
}

std::string ValuesOf(const FoundColumnProto& found, const Column& column) {
  if (found.kind() == CATEGORY) {
    const CategoryIndex categories(found);
    const auto rare = std::ranges::count_if(
        column.spellings, [&](const std::string& text) { return categories.Of(text) < 0; });
    return fmt::format(
        "{}: {}{}", found.category_size(), FirstFew(found.category()),
        rare > 0 ? fmt::format(" ({} more too rare to use)", FormatCount(rare)) : "");
  }
  if (found.kind() == TEXT) return FirstFew(std::span(column.spellings).first(1));
  if (found.kind() == BOOLEAN) return fmt::format("{:.0f}% yes", 100 * found.mean());
  double least = INFINITY;
  double most = -least;
  for (const double value : column.values.All())
    std::tie(least, most) = std::pair(std::fmin(least, value), std::fmax(most, value));
  if (found.kind() == DATE) return DayText(least) + " to " + DayText(most);
  const int digits = most - least < 1e-5 * std::abs(most) ? 15 : 7;
  return fmt::format("{:.{}g} to {:.{}g} {}", least, digits, most, digits, found.unit());
}

}  // namespace

const char* NameOf(ColumnKind kind) {
  switch (kind) {
    case NUMBER:
      return "number";
    case CATEGORY:
      return "category";
    case DATE:
      return "date";
    case BOOLEAN:
      return "boolean";
    case TEXT:
      break;
  }
  return "text";
}

std::vector<std::vector<std::string>> DescribeColumns(const TableData& data,
                                                      const TableFindingsProto& found) {
  std::map<std::string, std::vector<std::string>> facts;
  const auto add = [&](const FoundColumnProto& own, const Column& column, const char* kind) {
    const auto missing =
        std::ranges::count_if(column.values.All(), [](double value) { return std::isnan(value); });
    facts[own.name()] = {kind, missing > 0 ? FormatCount(missing) : "", ValuesOf(own, column)};
  };
  auto column = data.features.begin();
  for (const FoundColumnProto& own : found.column()) {
    column = std::ranges::find(column, data.features.end(), own.name(), &Column::name);
    add(own, *column, NameOf(own.kind()));
  }
  for (size_t i = 0; const FoundColumnProto* target : TargetsOf(found))
    add(*target, data.targets[i++],
        target->kind() == NUMBER ? "target: regress" : "target: classify");
  for (const auto& [name, why] : DroppedColumns(data, found)) facts[name] = {"dropped", "", why};
  if (data.weight) add(found.weight(), *data.weight, "weight");
  std::vector<std::vector<std::string>> lines{{"", "column", "kind", "missing", "values"}};
  for (size_t c = 0; c < data.column_names.size(); ++c) {
    const std::string& name = data.column_names[c];
    if (c >= kMostShownColumns && std::ranges::count(data.targets, name, &Column::name) == 0)
      continue;
    lines.push_back({std::to_string(c + 1), Shown(name)});
    lines.back().insert(lines.back().end(), facts[name].begin(), facts[name].end());
  }
  return lines;
}

void ShowColumns(const TableData& data, const TableFindingsProto& found) {
  Note("\n{}", FormatTable(DescribeColumns(data, found)));
}

void ShowColumns(const Table& table, const std::vector<ColumnProfile>& profiles,
                 const std::vector<Inference>& kinds) {
  std::vector<std::vector<std::string>> lines{{"", "column", "kind", "first values"}};
  for (size_t c = 0; c < std::min(kinds.size(), kMostShownColumns); ++c) {
    const Inference& inference = kinds[c];
    lines.push_back({std::to_string(c + 1), Shown(table.names()[c]),
                     inference.kind ? NameOf(*inference.kind) : "dropped: " + inference.why_not,
                     FirstFew(profiles[c].first_values)});
  }
  Note("\n{}", FormatTable(lines));
}

}  // namespace lamina

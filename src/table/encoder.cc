#include "table/encoder.h"

#include <chrono>
#include <cmath>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "table/findings.h"

namespace lamina {
namespace {

constexpr int kMonths = 12;
constexpr int kWeekdays = 7;
constexpr int kHours = 24;

template <class T>
void EncodeCalendar(double days, bool has_time, T* codes) {
  const std::chrono::sys_days day{std::chrono::days(static_cast<int64_t>(std::floor(days)))};
  codes[static_cast<unsigned>(std::chrono::year_month_day(day).month()) - 1] = 1;
  codes[kMonths + std::chrono::weekday(day).iso_encoding() - 1] = 1;
  const auto seconds = std::lround((days - std::floor(days)) * 86400);
  if (has_time) codes[kMonths + kWeekdays + std::min<int64_t>(seconds / 3600, kHours - 1)] = 1;
}

template <class T>
void EncodeNumber(const FoundColumnProto& found, double per_std, double value, T* features) {
  const double x = std::isnan(value) ? found.fill() : value;
  const auto z = static_cast<T>(std::clamp((x - found.mean()) * per_std, -kLargestZ, kLargestZ));
  *features++ =
      z / std::sqrt(std::sqrt(1 + z * z * static_cast<T>(1 / (kLinearRange * kLinearRange))));
  for (int i = 1; i < found.edge_size(); ++i) {
    const double low = found.edge(i - 1);
    *features++ = x <= low             ? 0
                  : x >= found.edge(i) ? 1
                                       : static_cast<T>((x - low) / (found.edge(i) - low));
  }
  if (found.kind() == DATE && !std::isnan(value)) EncodeCalendar(value, found.has_time(), features);
}

}  // namespace

int64_t WidthOf(const FoundColumnProto& column) {
  const int64_t missing = column.has_gaps() ? 1 : 0;
  if (column.kind() == CATEGORY) return column.category_size() + missing;
  const int64_t calendar =
      column.kind() == DATE ? kMonths + kWeekdays + (column.has_time() ? kHours : 0) : 0;
  return std::max(column.edge_size(), 1) + calendar + missing;
}

CategoryIndex::CategoryIndex(const FoundColumnProto& column) : exact_(column.exact_spelling()) {
  for (const std::string& category : column.category())
    by_key_.emplace(LabelKey(category, exact_), by_key_.size());
}

int32_t CategoryIndex::Of(std::string_view text) const {
  const auto found = by_key_.find(LabelKey(Trimmed(text), exact_));
  return found == by_key_.end() ? -1 : found->second;
}

TableEncoder::TableEncoder(const TableFindingsProto& found, std::span<const Column> columns) {
  auto column = columns.begin();
  for (const FoundColumnProto& own : found.column()) {
    column = std::ranges::find(column, columns.end(), own.name(), &Column::name);
    if (column == columns.end()) Fail("the table lacks the column {}", Shown(own.name()));
    Part& part = parts_.emplace_back(Part{&own, &*column, WidthOf(own), 1 / own.std()});
    width_ += part.width;
    const CategoryIndex categories(own);
    for (const std::string& spelling : column->spellings)
      part.categories.push_back(categories.Of(spelling));
  }
}

template <class T>
void TableEncoder::Encode(int64_t row, T* features) const {
  for (const Part& part : parts_) {
    const double value = part.column->values[row];
    if (part.width > 1 || part.found->kind() == CATEGORY) std::fill_n(features, part.width, 0);
    if (part.found->kind() != CATEGORY) {
      EncodeNumber(*part.found, part.per_std, value, features);
    } else if (!std::isnan(value) && part.categories[static_cast<size_t>(value)] >= 0) {
      features[part.categories[static_cast<size_t>(value)]] = 1;
    }
    features += part.width;
    if (part.found->has_gaps() && std::isnan(value)) features[-1] = 1;
  }
}

template void TableEncoder::Encode(int64_t, float*) const;
template void TableEncoder::Encode(int64_t, double*) const;

std::vector<int32_t> MatchLabels(const TableData& data, const FoundColumnProto& target,
                                 bool exact) {
  const std::vector<std::string> names(target.category().begin(), target.category().end());
  const auto loose = [](std::string_view label) {
    return KeyOf(label.substr(0, label.size() - (label.ends_with('.') ? 1 : 0)));
  };
  std::map<std::string, int32_t> by_key, by_loose_key;
  for (int32_t i = 0; i < std::ssize(names); ++i) {
    by_key.emplace(LabelKey(names[i], exact), i);
    if (!exact) by_loose_key.emplace(loose(names[i]), i);
  }
  std::vector<int32_t> classes;
  for (const std::string& label : data.target->spellings) {
    const std::string key = LabelKey(label, exact);
    const int32_t match = by_key.contains(key)                  ? by_key[key]
                          : by_loose_key.contains(loose(label)) ? by_loose_key[loose(label)]
                                                                : -1;
    if (match >= 0 && label != names[match])
      NoteOnce("{}: the label {} counts as {}", data.path, Shown(label), Shown(names[match]));
    classes.push_back(match);
    if (match >= 0) continue;
    const std::vector<double>& values = data.target->values;
    const auto row = std::ranges::find(values, static_cast<double>(classes.size() - 1));
    if (row == values.end()) continue;  // Only a bad row had it.
    Fail("{}:{}: the label {} is none that the model was trained on{}", data.path,
         data.lines[row - values.begin()], Shown(label), Suggest(label, names));
  }
  return classes;
}

}  // namespace lamina

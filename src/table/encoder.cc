#include "table/encoder.h"

#include <chrono>
#include <cmath>

#include "base/fail.h"
#include "base/parallel.h"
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

// In [0, 1].
double RankOf(const FoundColumnProto& found, double x) {
  const auto& edges = found.rank_edge();
  const auto above = std::upper_bound(edges.begin() + 1, edges.end() - 1, x);
  const double within = std::clamp((x - above[-1]) / (*above - above[-1]), 0.0, 1.0);
  return (static_cast<double>(above - edges.begin() - 1) + within) / (edges.size() - 1);
}

template <class T>
void EncodeNumber(const FoundColumnProto& found, double per_std, double value, T* features) {
  const double x = std::isnan(value) ? found.fill() : value;
  const auto z = static_cast<T>(std::clamp((x - found.mean()) * per_std, -kLargestZ, kLargestZ));
  *features++ =
      z / std::sqrt(std::sqrt(1 + z * z * static_cast<T>(1 / (kLinearRange * kLinearRange))));
  if (HasRank(found)) *features++ = static_cast<T>(kRankSpan * (RankOf(found, x) - 0.5));
  if (found.has_mode()) *features++ = static_cast<float>(value) == found.mode() ? kMarkOfMode : 0;
  for (int i = 1; i < found.edge_size(); ++i) {
    const double low = found.edge(i - 1);
    const double below = x <= low ? 0 : x >= found.edge(i) ? 1 : (x - low) / (found.edge(i) - low);
    *features++ = static_cast<T>(below - CentreOfBin(found, i - 1));
  }
  if (found.kind() == DATE && !std::isnan(value)) EncodeCalendar(value, found.has_time(), features);
}

}  // namespace

int64_t WidthOf(const FoundColumnProto& column) {
  const int64_t missing = column.has_gaps() ? 1 : 0;
  if (column.kind() == CATEGORY) return OneHotWidth(column) + missing;
  if (column.kind() == TEXT) return column.idf_size() + missing;
  const int64_t calendar =
      column.kind() == DATE ? kMonths + kWeekdays + (column.has_time() ? kHours : 0) : 0;
  return std::max(column.edge_size(), 1) + (HasRank(column) ? 1 : 0) + (column.has_mode() ? 1 : 0) +
         calendar + missing;
}

CategoryIndex::CategoryIndex(const FoundColumnProto& column) : exact_(column.exact_spelling()) {
  for (const std::string& category : column.category())
    by_key_.emplace(LabelKey(category, exact_), by_key_.size());
}

int32_t CategoryIndex::Of(std::string_view text) const {
  const auto found = by_key_.find(LabelKey(Trimmed(text), exact_));
  return found == by_key_.end() ? -1 : found->second;
}

std::vector<CategoryIndex> IndexCategories(const TableFindingsProto& found) {
  return {found.column().begin(), found.column().end()};
}

void CheckStatistics(const TableFindingsProto& found) {
  const auto is_categories = [&](int c) {
    return c < found.column_size() && found.column(c).kind() == CATEGORY;
  };
  for (const FoundStatisticsProto& statistics : found.statistics()) {
    if (statistics.column_size() > 2 || !std::ranges::all_of(statistics.column(), is_categories) ||
        statistics.value_size() != int64_t{statistics.key_size()} * statistics.otherwise_size())
      Fail("table_conf's statistics do not fit its columns");
  }
}

TableEncoder::TableEncoder(const TableFindingsProto& found, std::span<const Column> columns,
                           const std::vector<CategoryIndex>& categories)
    : found_(&found) {
  auto column = columns.begin();
  for (const FoundColumnProto& own : found.column()) {
    column = std::ranges::find(column, columns.end(), own.name(), &Column::name);
    if (column == columns.end()) Fail("the table lacks the column {}", Shown(own.name()));
    const CategoryIndex& index = categories[parts_.size()];
    Part& part = parts_.emplace_back(Part{&own, &*column, WidthOf(own), 1 / own.std()});
    width_ += part.width;
    const std::vector<std::string>& spellings = column->spellings;
    if (own.kind() == TEXT) {
      part.texts.resize(spellings.size());
      ParallelEach(own.idf().empty() ? 0 : std::ssize(spellings), own.idf_size(),
                   [&](int64_t i) { part.texts[i] = HashText(spellings[i], own); });
    } else {
      for (const std::string& spelling : spellings) part.categories.push_back(index.Of(spelling));
    }
  }
  CheckStatistics(found);
  for (const FoundStatisticsProto& statistics : found.statistics())
    width_ += statistics.otherwise_size();
}

int64_t TableEncoder::KeyOf(const FoundStatisticsProto& statistics, int64_t row) const {
  int64_t key = 0;
  for (const int c : statistics.column()) {
    const Part& part = parts_[c];
    const double value = part.column->values[row];
    const int32_t category = std::isnan(value) ? part.found->category_size()
                                               : part.categories[static_cast<size_t>(value)];
    if (category < 0) return -1;
    key = key * RadixOf(*part.found) + category;
  }
  return key;
}

size_t TableEncoder::PositionOf(const FoundStatisticsProto& statistics, int64_t row) const {
  const auto& keys = statistics.key();
  const int64_t key = KeyOf(statistics, row);
  const auto at = std::lower_bound(keys.begin(), keys.end(), key);
  return at != keys.end() && *at == key ? at - keys.begin() : keys.size();
}

template <class T>
void TableEncoder::Part::Encode(int64_t row, T* features) const {
  const double value = column->values[row];
  const bool missing = std::isnan(value);
  if (width > 1 || HasSpellings(found->kind())) std::fill_n(features, width, 0);
  if (!HasSpellings(found->kind())) {
    EncodeNumber(*found, per_std, value, features);
  } else if (!missing && found->kind() == TEXT) {
    for (const auto& [feature, weight] : texts[static_cast<size_t>(value)])
      features[feature] = weight;
  } else if (!missing) {
    const int32_t category = categories[static_cast<size_t>(value)];
    if (category >= 0 && category < OneHotWidth(*found)) features[category] = 1;
  }
  if (missing && found->has_gaps()) features[width - 1] = static_cast<T>(MarkOfMissing(*found));
  if (const float scale = found->scale(); scale != 1) {
    for (T& feature : std::span(features, width)) feature *= scale;
  }
}

template <class T>
void TableEncoder::Encode(int64_t row, T* features) const {
  for (const Part& part : parts_) {
    part.Encode(row, features);
    features += part.width;
  }
  for (int s = 0; s < found_->statistics_size(); ++s) {
    const FoundStatisticsProto& statistics = found_->statistics(s);
    const size_t keys = statistics.key_size();
    const size_t width = statistics.otherwise_size();
    const size_t position = PositionOf(statistics, row);
    const float* values =
        !out_of_fold_.values.empty()
            ? &out_of_fold_
                   .values[s][(out_of_fold_.fold_of_row[row] * (keys + 1) + position) * width]
        : position < keys ? statistics.value().data() + position * width
                          : statistics.otherwise().data();
    features = std::copy_n(values, width, features);
  }
}

template void TableEncoder::Encode(int64_t, float*) const;
template void TableEncoder::Encode(int64_t, double*) const;

}  // namespace lamina

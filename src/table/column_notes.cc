#include "table/column_notes.h"

#include <fmt/ranges.h>

#include <cfloat>
#include <cmath>
#include <map>

#include "base/log.h"
#include "base/text.h"
#include "table/encoder.h"

namespace lamina {
namespace {

using Counts = std::map<std::string_view, int64_t>;

// "a" (3 rows), "b" (1 row)
std::string Listed(const Counts& counts) {
  constexpr size_t kMostListed = 4;
  std::vector<std::string> items;
  for (const auto& [text, count] : counts) {
    if (items.size() == kMostListed) return fmt::format("{}, ...", fmt::join(items, ", "));
    items.push_back(fmt::format("{} ({})", Shown(text), Plural(count, "row")));
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

// A wide table may have the same remark for every column.
class Remarks {
 public:
  explicit Remarks(const std::string& path) : path_(path) {}

  void Add(bool warning, const Column& column, const std::string& text) {
    if (++counts_[warning] <= kMost)
      LogLine(warning, fmt::format("{}: column {} {}", path_, Shown(column.name), text));
  }
  void Finish() const {
    for (const auto& [warning, count] : counts_) {
      if (count > kMost)
        LogLine(warning, fmt::format("{}: and {} of that kind", path_, FormatCount(count - kMost)));
    }
  }

 private:
  static constexpr int64_t kMost = 10;

  const std::string& path_;
  std::map<bool, int64_t> counts_;
};

// A spelling that is common is more likely to mean something of its own, so it gets a warning.
void NoteMerges(const Column& column, Remarks& remarks) {
  if (column.style.exact_spelling) return;
  std::map<std::string, Counts> groups;
  for (const auto& [text, count, missing] : column.written) {
    if (missing) continue;
    const std::string key =
        column.kind == BOOLEAN ? std::to_string(ParseBoolean(text) == true) : KeyOf(text);
    groups[key][Trimmed(text)] += count;
  }
  const Counts* worst = nullptr;
  int64_t most_merged = 0;
  int64_t merges = 0;
  bool common = false;
  for (const auto& [key, group] : groups) {
    if (group.size() < 2) continue;
    ++merges;
    const int64_t usual = std::ranges::max_element(group, {}, &Counts::value_type::second)->second;
    int64_t merged = -usual;
    for (const auto& [text, count] : group) merged += count;
    common = common || (merged >= 5 && 4 * merged >= usual);
    if (merged > most_merged) std::tie(worst, most_merged) = std::pair(&group, merged);
  }
  if (worst == nullptr) return;
  remarks.Add(common, column,
              fmt::format("has {}, which are merged into one value{}; {}--exact-labels keeps them "
                          "apart",
                          Listed(*worst),
                          merges > 1 ? fmt::format(" (the largest of {} such merges)", merges) : "",
                          column.kind == BOOLEAN ? "--column NAME=category with " : ""));
}

void NoteMissingWords(const Column& column, Remarks& remarks) {
  Counts words;
  for (const auto& [text, count, missing] : column.written) {
    if (missing && !Trimmed(text).empty() && IsMissing(text)) words[Trimmed(text)] += count;
  }
  if (words.empty() || column.style.only_empty_is_missing) return;
  remarks.Add(
      false, column,
      fmt::format("has {}, taken for missing; --exact-labels keeps such words", Listed(words)));
}

// The least and the greatest number, and the 5th and the 95th percentile of a sample.
struct Spread {
  double least = INFINITY;
  double most = -INFINITY;
  double low = 0;
  double high = 0;
};

Spread SpreadOf(const ColumnValues& values) {
  constexpr size_t kMostSorted = 500;
  Spread spread;
  for (const double value : values.All()) {
    spread.least = value < spread.least ? value : spread.least;
    spread.most = value > spread.most ? value : spread.most;
  }
  std::vector<double> sorted;
  for (size_t row = 0; row < values.size(); row += values.size() / kMostSorted + 1) {
    if (!std::isnan(values[row])) sorted.push_back(values[row]);
  }
  if (sorted.empty()) return spread;
  std::ranges::sort(sorted);
  const size_t tail = std::min(sorted.size() / 20 + 1, (sorted.size() - 1) / 2);
  spread.low = sorted[tail];
  spread.high = sorted[sorted.size() - 1 - tail];
  return spread;
}

// A feature is standardised in fp64, so only the range within its column can be too much for fp32.
void WarnOfRange(const Column& column, Remarks& remarks) {
  const auto [least, most, low, high] = SpreadOf(column.values);
  const double far = most - high > low - least ? most : least;
  if (high == low || high - low > 10 * FLT_EPSILON * std::abs(far - low)) return;
  remarks.Add(true, column,
              fmt::format("has the value {}, beside which fp32 cannot tell its usual values, {} to "
                          "{}, apart. If it means a missing value, add --missing {}",
                          far, low, high, far));
}

// A prediction is an fp32 number in the target's own units.
void WarnOfRounding(const Column& target, Remarks& remarks) {
  const auto [least, most, low, high] = SpreadOf(target.values);
  const auto size = static_cast<float>(std::max(std::abs(low), std::abs(high)));
  const double step = std::nextafter(size, INFINITY) - size;
  if (high == low || 1000 * step < high - low) return;
  remarks.Add(true, target,
              fmt::format("is the target and runs from {} to {}, where fp32 has steps of {:.3g}. "
                          "Predictions and scores are rounded to those; {}",
                          least, most, step,
                          size < FLT_MIN ? "use a smaller unit" : "subtract a constant from it"));
}

std::string OffsetName(int minutes) {
  return fmt::format("UTC{}{:02}:{:02}", minutes < 0 ? '-' : '+', std::abs(minutes) / 60,
                     std::abs(minutes) % 60);
}

}  // namespace

void NoteDates(const std::string& place, const DateSurvey& dates, const CellStyle& style,
               const TableProto& conf) {
  if (!dates.short_year.empty() && !conf.format().has_first_year()) {
    NoteOnce(
        "{} has years of two digits, as in {}, which are taken to lie in {} to {}; see "
        "--first-year and --dates",
        place, Shown(dates.short_year), style.first_year, style.first_year + 99);
  }
  if (dates.may_be_year_first && !conf.has_found()) {
    Warn(
        "{} has dates such as {}, whose last part is taken for the year; if the year comes first, "
        "see --dates",
        place, Shown(dates.short_year));
  }
  if (conf.format().ignore_offsets() || conf.found().format().ignore_offsets()) return;
  if (!dates.zone.empty()) {
    Warn("{} names time zones, such as {}, which are ignored; an offset such as -05:00 is not",
         place, dates.zone);
  }
  if (dates.offsets.empty()) return;
  if (!style.utc_offset) {
    Warn("{} has offsets from UTC, such as {}. They are ignored, as the model was trained without",
         place, OffsetName(dates.offsets.begin()->first));
  } else if (!conf.has_found() || dates.offsets.size() > 1 ||
             !dates.offsets.contains(*style.utc_offset)) {
    NoteOnce(
        "{} has offsets from UTC, and all its times are converted to {}; --ignore-offsets "
        "takes them as written",
        place, OffsetName(*style.utc_offset));
  }
}

void WarnOfNotations(const std::string& place, const ColumnProfile& profile,
                     const FoundColumnProto* trained) {
  std::map<std::string, std::string> ways;
  if (trained != nullptr && trained->has_notation())
    ways[trained->notation()] = fmt::format("{} in training", Shown(trained->notation()));
  for (const auto& [notation, cell] : profile.notations) ways[notation] = Shown(cell);
  if (!ways.contains("%")) ways.erase("");  // A bare number takes on any other.
  if (ways.size() < 2) return;
  Warn("{} has numbers written in different ways, {} and {}, which are not converted{}", place,
       ways.begin()->second, ways.rbegin()->second,
       ways.contains("mm:ss") ? "; two parts are read as hours and minutes"
       : ways.contains("%")   ? "; 50% is read as 0.5"
                              : "");
}

void NoteNewSpelling(const std::string& place, const Column& column,
                     const FoundColumnProto& trained) {
  const CategoryIndex categories(trained);
  for (const std::string& text : column.spellings) {
    const int32_t index = categories.Of(text);
    if (index < 0 || text == trained.category(index) ||
        std::ranges::count(trained.spelling(), text, Trimmed) > 0)
      continue;
    return NoteOnce("{} has {}, which counts as {}", place, Shown(text),
                    Shown(trained.category(index)));
  }
}

void NoteLosses(const TableData& data) {
  Remarks remarks(data.path);
  for (const Column& target : data.targets) {
    if (target.kind == NUMBER) WarnOfRounding(target, remarks);
    NoteMerges(target, remarks);
  }
  for (const Column& column : data.features) {
    if (column.kind == NUMBER) WarnOfRange(column, remarks);
    if (column.kind == CATEGORY) NoteMissingWords(column, remarks);
    if (column.kind != TEXT) NoteMerges(column, remarks);
  }
  remarks.Finish();
}

}  // namespace lamina

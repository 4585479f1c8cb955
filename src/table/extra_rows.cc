#include "table/extra_rows.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "table/cells.h"

namespace lamina {
namespace {

using Texts = std::vector<std::string>;

std::vector<std::string_view> ViewsOf(const Texts& cells) { return {cells.begin(), cells.end()}; }

size_t FirstFilled(const Texts& cells) {
  return std::ranges::find_if_not(cells, &std::string::empty) - cells.begin();
}

std::string FirstWord(std::string_view cell) {
  return KeyOf(cell.substr(0, cell.find_first_of(" .:(")));
}

// As "Total", "Total (all shops)" and "Mean:" do.
bool NamesSummary(std::string_view cell) {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"total",  "totals",  "grandtotal", "subtotal", "all",   "overall", "sum",
       "mean",   "average", "median",     "std",      "summe", "gesamt",  "insgesamt",
       "totale", "totaal",  "итого",      "всего",    "合计",  "总计",    "合計"});
  return std::ranges::count(kWords, KeyOf(cell.substr(0, cell.find_first_of(":(")))) > 0;
}

// These could also be names, so one counts only beside another, or beside a summary.
bool NamesStatistic(std::string_view cell) {
  static constexpr auto kWords = std::to_array<std::string_view>({"count",
                                                                  "n",
                                                                  "min",
                                                                  "max",
                                                                  "minimum",
                                                                  "maximum",
                                                                  "range",
                                                                  "sd",
                                                                  "se",
                                                                  "sem",
                                                                  "stdev",
                                                                  "stddev",
                                                                  "st.dev.",
                                                                  "std.dev.",
                                                                  "stderr",
                                                                  "standarddeviation",
                                                                  "standarderror",
                                                                  "var",
                                                                  "variance",
                                                                  "mode",
                                                                  "iqr",
                                                                  "q1",
                                                                  "q3",
                                                                  "25%",
                                                                  "50%",
                                                                  "75%",
                                                                  "unique",
                                                                  "top",
                                                                  "freq"});
  return std::ranges::count(kWords, KeyOf(cell)) > 0;
}

// What a row of data may have in place of a number, and a header does not.
bool StandsForNumber(std::string_view cell) {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"unknown", "nd", "n.d.", "bdl", "tbd", "pending", "error", "refused"});
  return (cell.starts_with('<') && !cell.ends_with('>')) ||
         std::ranges::count(kWords, KeyOf(cell)) > 0;
}

std::optional<double> MagnitudeOf(std::string_view cell) {
  const std::optional<double> number = NumberIn(cell);
  return number ? std::optional(std::abs(*number)) : std::nullopt;
}

// As "# end", "Source: a survey" and "© 2020" are.
bool IsMarkedAsNote(std::string_view cell) {
  return cell.starts_with('#') || cell.starts_with('*') || cell.starts_with("©") ||
         cell.ends_with(':') || cell.find(": ") != std::string_view::npos;
}

int64_t WordsIn(std::string_view cell) { return std::ranges::count(cell, ' ') + 1; }

}  // namespace

ExtraRows::ExtraRows(Sample rows, size_t width, const TableProto& conf)
    : rows_(std::move(rows)),
      width_(width),
      trained_with_more_(conf.found().format().header_rows() > 1) {
  for (const FoundColumnProto& column : conf.found().column()) {
    for (const std::string& category : column.category()) categories_.insert(KeyOf(category));
  }
  for (const std::string& label : conf.found().target().category())
    categories_.insert(KeyOf(label));
}

bool ExtraRows::IsKnown(const std::string& cell) const { return categories_.contains(KeyOf(cell)); }

// Such a row has no number or date, and nothing that the rows below have. One odd word might be a
// slip in a row of data, so that takes more evidence, such as another such row above it.
int ExtraRows::CountInHeader() const {
  constexpr size_t kMost = 4;
  size_t wordy = 0;
  while (wordy < kMost && wordy + 1 < rows_.size() &&
         std::ranges::none_of(rows_[wordy].cells, IsValue))
    ++wordy;
  const auto is_extra = [&](const SampleRow& row) {
    if (IsRuler(ViewsOf(row.cells))) return true;
    const auto is_data = [&](auto& cell) { return IsKnown(cell) || StandsForNumber(cell); };
    if (width_ < 2 || std::ranges::any_of(row.cells, is_data)) return false;
    const Contrast contrast = Compare(row.cells, std::span(rows_).subspan(wordy));
    const int words = contrast.words_over_values;
    return contrast.recurring == 0 &&
           (words + contrast.unique_among_repeats > 1 ||
            (words == 1 && (contrast.filled == 1 || trained_with_more_ || &row != rows_.data())));
  };
  const auto candidates = std::span(rows_).first(wordy);
  return static_cast<int>(std::ranges::find_if_not(candidates, is_extra) - candidates.begin());
}

// Whether no other row has its label.
bool ExtraRows::IsUnique(const Texts& cells) const {
  const size_t c = FirstFilled(cells);
  const auto has_it = [&](const SampleRow& row) {
    return c < row.cells.size() && row.cells[c] == cells[c] && row.cells != cells;
  };
  return c < cells.size() && !IsKnown(cells[c]) && std::ranges::none_of(rows_, has_it);
}

// Whether half of its numbers are beyond all the others in their columns.
bool ExtraRows::HoldsTotals(const Texts& cells) const {
  int numbers = 0;
  int beyond = 0;
  for (size_t c = 0; c < cells.size(); ++c) {
    const std::optional<double> own = MagnitudeOf(cells[c]);
    const auto reaches = [&](const SampleRow& row) {
      return c < row.cells.size() && row.cells != cells && MagnitudeOf(row.cells[c]) >= own;
    };
    numbers += own ? 1 : 0;
    beyond += own && std::ranges::none_of(rows_, reaches) ? 1 : 0;
  }
  return beyond > 0 && 2 * beyond >= numbers;
}

// Its label is one that no other row has: a word such as Total, or any word under many numbers. A
// firm may be called Total too, but its row has ordinary numbers, and a date or a category.
bool ExtraRows::IsSummary(const Texts& cells) const {
  constexpr size_t kManyRows = 12;
  if (!IsUnique(cells)) return false;
  const size_t c = FirstFilled(cells);
  const auto is_date = [](const std::string& cell) { return IsValue(cell) && !IsNumber(cell); };
  const bool named = NamesSummary(cells[c]);
  if ((named || FirstWord(cells[c]) == "total") && HoldsTotals(cells)) return true;
  const auto under_numbers = [&] {
    return rows_.size() > kManyRows && cells.size() == width_ &&
           std::ranges::none_of(cells[0], IsDigit) &&
           Compare({cells[0]}, rows_).words_over_values == 1;
  };
  return (named || under_numbers()) && Compare(cells, rows_).recurring == 0 &&
         std::ranges::none_of(cells, is_date);
}

// A note starts in the first column, with text that is unlike what whole rows have there.
bool ExtraRows::IsNote(const Texts& cells) const {
  const std::string& text = cells[0];
  if (IsMissing(text) || IsValue(text) || IsKnown(text)) return false;
  int64_t whole = 0;
  int64_t values = 0;
  int64_t most_words = 0;
  bool marks = false;
  for (const SampleRow& row : rows_) {
    if (row.cells.size() != width_ || row.cells == cells ||
        LooksLikeTitle(ViewsOf(row.cells), width_))
      continue;
    ++whole;
    values += IsValue(row.cells[0]) ? 1 : 0;
    most_words = std::max(most_words, WordsIn(row.cells[0]));
    marks = marks || IsMarkedAsNote(row.cells[0]);
  }
  const bool marked = IsMarkedAsNote(text) && !marks;
  const bool alone = IsBlank(std::span<const std::string_view>(ViewsOf(cells)).subspan(1));
  const bool wordy = std::ranges::none_of(cells, IsValue);
  if (cells.size() != width_)
    return marked || (wordy && (2 * values > whole || WordsIn(text) > most_words));
  return whole > 0 &&
         ((wordy && marked) || (alone && (2 * values > whole || WordsIn(text) > most_words + 1)));
}

// The footer starts at a row that is surely no data. Below that, it is enough to be short or
// sparse.
size_t ExtraRows::CountInFooter(const std::vector<Texts>& last_rows) const {
  if (width_ < 2) return 0;
  size_t count = 0;
  std::set<std::string> labels;
  for (size_t r = 0; r < last_rows.size(); ++r) {
    const Texts& cells = last_rows[r];
    const std::vector<std::string_view> views = ViewsOf(cells);
    if (IsBlank(views)) continue;
    const bool summary = IsSummary(cells);
    const bool statistic = !summary && NamesStatistic(cells[0]) && IsUnique(cells);
    // A label that comes twice is a category, by which the rows are sorted.
    if ((summary || statistic) && !labels.insert(cells[FirstFilled(cells)]).second) return 0;
    if (summary || IsRuler(views) || IsNote(cells) || (statistic && labels.size() > 1)) {
      count = r + 1;
    } else if (!statistic && cells.size() >= width_ && !LooksLikeTitle(views, width_)) {
      break;
    }
  }
  return count;
}

std::optional<size_t> ExtraRows::FindSummary(const std::vector<Texts>& last_rows,
                                             size_t from) const {
  constexpr size_t kLongestFooter = 12;
  for (size_t r = std::min(last_rows.size(), kLongestFooter); r-- > from && width_ > 1;) {
    const Texts& cells = last_rows[r];
    if (IsSummary(cells) && NamesSummary(cells[FirstFilled(cells)])) return r;
  }
  return std::nullopt;
}

}  // namespace lamina

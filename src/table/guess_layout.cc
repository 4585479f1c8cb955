#include "table/guess_layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/unicode.h"
#include "table/reading_rules.h"

namespace lamina {
namespace {

constexpr std::string_view kSeparators = "\t;,|";

// The most common number of cells in a row. In a very short table, title lines may outnumber the
// rows.
size_t UsualWidth(const Sample& sample) {
  std::map<size_t, double> weights;
  for (const SampleRow& row : sample) weights[row.cells.size()] += row.cells.size() == 1 ? 0.3 : 1;
  size_t usual = sample[0].cells.size();
  for (const auto& [width, weight] : weights) usual = weight > weights[usual] ? width : usual;
  return usual;
}

// Scores a guess at the format. The score is high if the rows are equally wide, and their cells
// show no sign of another separator or quote. A cell in quotes may hold anything.
double Plausibility(const Sample& sample) {
  const size_t width = sample.empty() ? 0 : UsualWidth(sample);
  if (width < 2) return 0;
  double even = 0;
  double clean = 0;
  for (const SampleRow& row : sample) {
    if (row.cells.size() != width) continue;
    ++even;
    for (size_t c = 0; c < width; ++c) {
      const std::string& cell = row.cells[c];
      const bool plain = !cell.starts_with('\'') && !cell.starts_with('"') &&
                         (cell.find_first_of(kSeparators) == std::string::npos || IsValue(cell));
      clean += plain || std::ranges::binary_search(row.quoted, c) ? 1 : 0;
    }
  }
  return even / static_cast<double>(sample.size()) *
         (1 + clean / even / static_cast<double>(width));
}

// The length of the cells that quotes wrap within one line.
size_t QuotedBytes(const Sample& sample) {
  size_t bytes = 0;
  for (const SampleRow& row : sample) {
    for (const size_t c : row.quoted)
      bytes += row.cells[c].find('\n') == std::string::npos ? row.cells[c].size() + 2 : 0;
  }
  return bytes;
}

Dialect DialectOf(char separator, char quote) {
  return {separator == ' ' ? " \t" : std::string(1, separator), quote, separator == ' '};
}

char OneCharacter(const char* setting, const std::string& text) {
  if (text.size() != 1 || text[0] == '\n')
    Fail("{} is {}, and must be one ASCII character", setting, Shown(text));
  return text[0];
}

Dialect GuessDialect(std::string_view text, size_t start, const TableFormatProto& given,
                     const std::string& likely) {
  const std::string quotes =
      !given.has_quote()
          ? "\"'"
          : std::string(1, given.quote() == "none" ? 0 : OneCharacter("quote", given.quote()));
  const std::string separators = given.has_separator()
                                     ? std::string(1, OneCharacter("separator", given.separator()))
                                     : std::string(kSeparators) + likely + ' ';
  Dialect best = DialectOf(given.has_separator() ? separators[0] : '\t', quotes[0]);
  double most = 0;
  for (const char separator : separators) {
    // An apostrophe is the quote only if it wraps whole cells, and more text than " does.
    std::optional<size_t> wrapped;
    for (const char quote : quotes) {
      const Dialect dialect = DialectOf(separator, quote);
      const Sample sample = FirstRows(text, start, dialect);
      if (wrapped && QuotedBytes(sample) <= *wrapped) continue;
      wrapped = QuotedBytes(sample);
      // Text has spaces and apostrophes anyway.
      const double score =
          Plausibility(sample) * (separator == ' ' ? 0.55 : 1) * (quote == '\'' ? 0.99 : 1);
      if (score > most) std::tie(best, most) = std::tie(dialect, score);
    }
  }
  return best;
}

// Compares a row with the table's body, column by column, to see whether it is a header.
bool LooksLikeHeader(const Sample& sample, size_t index) {
  const std::vector<std::string>& first = sample[index].cells;
  const auto [numbers, words_over_values, recurring, unique_among_repeats, filled] =
      Compare(first, std::span(sample).subspan(index + 1));
  // Years or positions may be names, and then they rise evenly, or at least rise.
  const bool rising = std::ranges::adjacent_find(numbers, std::greater_equal<>()) == numbers.end();
  const bool counted = numbers.size() > 1 && rising &&
                       numbers.back() - numbers[0] + 1 == static_cast<double>(numbers.size());
  if (numbers.empty()) return words_over_values + unique_among_repeats >= recurring;
  if (words_over_values > std::ssize(numbers) + recurring) return true;
  if (recurring > 0 || !rising) return false;
  return (counted && numbers[0] == 0 && numbers.size() == first.size() && sample.size() > 10 &&
          first.back().find('.') == std::string::npos &&
          (numbers.size() > 3 || sample[index + 1].cells[0].find('.') != std::string::npos)) ||
         (numbers.size() > 2 && words_over_values + unique_among_repeats > 0);
}

// Whether a row holds the names that the job or the model uses.
std::optional<bool> HasKnownNames(const std::vector<std::string>& cells, const TableProto& conf) {
  std::set<std::string> keys;
  for (const std::string& cell : cells) keys.insert(KeyOf(cell));
  if (RulesOf(conf) >= 2) keys.insert(KeyOf(Uncommented(cells[0])));
  const auto is_there = [&](const std::string& name) { return keys.contains(KeyOf(name)); };
  if (conf.has_target() && !IsNumber(conf.target()) && is_there(conf.target())) return true;
  if (!conf.has_found()) return std::nullopt;
  const auto& columns = conf.found().column();
  const auto count = std::ranges::count_if(columns, is_there, &FoundColumnProto::name);
  const auto is_word = [&](const FoundColumnProto& column) {
    return !IsNumber(column.name()) && is_there(column.name());
  };
  if (count == columns.size() ||
      (2 * count > columns.size() && std::ranges::any_of(columns, is_word)))
    return true;
  const auto has_category = [&](const FoundColumnProto& column) {
    return std::ranges::any_of(column.category(), is_there);
  };
  const bool holds_data =
      std::ranges::any_of(cells, IsValue) || std::ranges::any_of(columns, has_category);
  const bool could_be_data =
      std::ranges::all_of(cells, IsMissing) ||
      std::ranges::all_of(columns, [](const auto& column) { return column.kind() == CATEGORY; });
  if (count == 0 && (holds_data || (!conf.found().format().header() && could_be_data)))
    return false;
  return std::nullopt;
}

size_t SkipLines(std::string_view text, size_t at, int64_t lines) {
  for (; lines > 0 && at < text.size(); --lines)
    at = std::min(text.find('\n', at), text.size() - 1) + 1;
  return at;
}

// The first row that belongs to the table. Title lines may be as wide as the table, if a header
// follows them.
size_t FirstOwnRow(const Sample& sample, size_t width, const TableProto& conf) {
  constexpr size_t kMostTitles = 100;
  for (size_t r = 0; r < std::min(sample.size(), kMostTitles); ++r) {
    const std::vector<std::string_view> cells(sample[r].cells.begin(), sample[r].cells.end());
    const bool wide = cells.size() + 1 >= width && cells.size() <= width + 1;
    if (wide && (cells.size() > 1 || width == 1) &&
        HasKnownNames(sample[r].cells, conf).value_or(false) && !LooksLikeTitle(cells, width))
      return r;
    const auto empty = static_cast<size_t>(std::ranges::count(cells, ""));
    if (std::ranges::any_of(cells, IsValue) && 2 * empty < width && cells.size() == width) break;
  }
  for (size_t r = 0; r < std::min(sample.size() - 1, kMostTitles); ++r) {
    const std::vector<std::string_view> cells(sample[r].cells.begin(), sample[r].cells.end());
    const bool comment = cells[0].starts_with('#') &&
                         (cells.size() != width ||
                          (sample[r + 1].cells.size() == width && LooksLikeHeader(sample, r + 1)));
    size_t full = r;
    while (full + 1 < sample.size() && sample[full].cells.size() != width) ++full;
    const bool before_header = full > r && LooksLikeHeader(sample, full) &&
                               std::ranges::none_of(sample[full].cells, IsValue);
    if (!comment && !before_header && !LooksLikeTitle(cells, width)) return r;
  }
  return 0;
}

// Whether the first column holds row names as R writes them: all different, and not measurements.
bool StartsWithRowNames(const Sample& sample, size_t width) {
  std::set<std::string> names;
  const auto has_own_name = [&](const SampleRow& row) {
    const std::string& cell = row.cells[0];
    return row.cells.size() != width ||
           (names.insert(cell).second &&
            (!IsNumber(cell) || cell.find_first_not_of("0123456789") == std::string::npos));
  };
  return std::ranges::all_of(sample, has_own_name) && names.size() > 1;
}

// A header may lack a last separator, or a name for the rows' names.
void Widen(TableLayout& layout, const Sample& sample, size_t width) {
  std::vector<std::string>& names = layout.first_row;
  const auto ends_empty = [&](const SampleRow& row) {
    return row.cells.size() != width || row.cells.back().empty();
  };
  const bool one_short = layout.header && names.size() + 1 == width;
  layout.row_names =
      one_short && !std::ranges::all_of(sample, ends_empty) && StartsWithRowNames(sample, width);
  if (layout.row_names) names.insert(names.begin(), "");
  while (names.size() > width && names.back().empty()) names.pop_back();
  if (!layout.header || (one_short && std::ranges::all_of(sample, ends_empty))) names.resize(width);
}

// A file of one column shows no separator, so only the model's name for it can tell.
bool IsOneKnownColumn(std::string_view line, const TableProto& conf) {
  CsvTokenizer tokenizer({"\t"});
  const Cells cells = tokenizer.Next(line).cells;
  return conf.found().column_size() == 1 && cells.size() == 1 &&
         KeyOf(cells[0]) == KeyOf(conf.found().column(0).name());
}

// Between spaces, the # or % before a numeric tool's header is a cell too many. It joins the first
// name, as it does between commas. A line such as "# columns: 3" is then too short for a header.
void JoinCommentMarks(Sample& sample, size_t width) {
  for (SampleRow& row : sample) {
    const bool marked = row.cells.size() > 1 && (row.cells[0] == "#" || row.cells[0] == "%");
    if (!marked || (row.cells.size() != width + 1 && !row.cells[1].ends_with(':'))) continue;
    row.cells.erase(row.cells.begin());
    row.cells[0].insert(0, "# ");
  }
}

}  // namespace

// The name "# of rooms" is no comment.
std::string_view Uncommented(std::string_view name) {
  const std::string_view rest = name.starts_with('#') ? Trimmed(name.substr(1)) : name;
  return rest.empty() || rest.find(' ') != std::string_view::npos ? name : rest;
}

TableLayout GuessLayout(std::string_view text, const TableProto& conf) {
  TableFormatProto given = conf.format();
  size_t start = SkipLines(text, text.starts_with(kByteOrderMark) ? 3 : 0, given.skip_lines());
  // Excel's hint.
  const std::string_view top = text.substr(start, SkipLines(text, start, 1) - start);
  if (top.starts_with("sep=") && top.size() > 5 && Trimmed(top.substr(5)).empty()) {
    if (!given.has_separator()) given.set_separator(std::string(1, top[4]));
    start += top.size();
  }
  if (!given.has_separator() && IsOneKnownColumn(top, conf)) given.set_separator("\t");
  TableLayout layout{GuessDialect(text, start, given, conf.found().format().separator())};
  Sample sample = FirstRows(text, start, layout.dialect);
  if (sample.empty()) Fail("it holds no rows");
  const size_t width = UsualWidth(sample);
  const bool has_extra_rows = RulesOf(conf) >= 2;
  if (has_extra_rows && layout.dialect.merges) JoinCommentMarks(sample, width);
  size_t first = given.has_skip_lines() ? 0 : FirstOwnRow(sample, width, conf);
  if (given.has_header_rows() && !given.has_header()) given.set_header(true);
  layout.header =
      given.has_header()
          ? given.header()
          : HasKnownNames(sample[first].cells, conf).value_or(LooksLikeHeader(sample, first));
  // With no header below it, a row of the full width is data, however empty.
  for (size_t r = first; !layout.header && r-- > 0;)
    first = sample[r].cells.size() == width && !sample[r].cells[0].starts_with('#') ? r : first;
  layout.start = first == 0 && !layout.header ? start : sample[first].offset;
  layout.title_lines = std::ranges::count(text.substr(0, layout.start), '\n');
  layout.first_row = sample[first].cells;
  Widen(layout, sample, width);
  sample.erase(sample.begin(), sample.begin() + first + (layout.header ? 1 : 0));
  if (has_extra_rows) layout.extra_rows = {std::move(sample), layout.first_row.size(), conf};
  return layout;
}

}  // namespace lamina

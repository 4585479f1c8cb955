#include "table/table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <set>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/huge_pages.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "table/reading_rules.h"

namespace lamina {
namespace {

// A quoted cell may go on in the next block, though not for ever.
constexpr size_t kLongestRow = 16 << 20;

// Sixteen bytes at a time.
size_t CountOf(char wanted, std::string_view text) {
  using Bytes = char __attribute__((vector_size(16)));
  size_t count = 0;
  for (; text.size() >= sizeof(Bytes); text.remove_prefix(sizeof(Bytes))) {
    Bytes bytes;
    std::memcpy(&bytes, text.data(), sizeof bytes);
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>((bytes == wanted) & 1);
    count += (low + high) * 0x0101010101010101 >> 56;
  }
  for (const char c : text) count += c == wanted ? 1 : 0;
  return count;
}

// "line 2 ("degC")", or "3 rows from line 90 ("Total") on"
std::string LinesFrom(int64_t line, int64_t count, Cells cells) {
  const auto filled = std::ranges::find_if_not(cells, &std::string_view::empty);
  const std::string first =
      fmt::format("line {} ({})", line, Shown(filled == cells.end() ? "" : *filled));
  return count == 1 ? first : fmt::format("{} from {} on", Plural(count, "row"), first);
}

}  // namespace

Table::Table(const std::string& path, const TableProto& conf, int64_t block_bytes,
             bool keeps_empty_rows)
    : path_(path == "-" ? "standard input" : path),
      block_bytes_(block_bytes),
      keeps_empty_rows_(keeps_empty_rows),
      frame_(Frame::Find(path)),
      input_(frame_ ? TextInput() : At(path_, [&] {
        return TextInput(path, conf.format().encoding(), conf.found().format().encoding());
      })) {
  if (frame_) {
    other_format_ = {"in memory", conf, 1};
    layout_.header = true;
    for (const Frame::NamedColumn& column : frame_->columns())
      layout_.first_row.push_back(MendUtf8(column.name));
    NameColumns(conf);
    return;
  }
  other_format_ = OpenAnyFormat(path, path_, conf, input_, text_, [&] { Fetch(); });
  if (other_format_) line_ = other_format_->first_line;
  layout_ =
      At(path_, [&] { return GuessLayout(text_, other_format_ ? other_format_->conf : conf); });
  NameColumns(conf);
  if (layout_.row_names)
    Note("{}: the header is one cell short, so the first column is taken for the rows' names",
         path_);
  line_ += layout_.title_lines;
  if (conf.format().has_footer_rows()) footer_rows_ = conf.format().footer_rows();
  Index(layout_.header ? SkipHeader(conf.format()) : layout_.start);
  CutFooter();
}

// Predictions are matched with their rows by position, so there it is a warning.
void Table::SayPassedOver(const std::string& lines, const char* what, const char* flag) const {
  const std::string text =
      fmt::format("{}: passed over {} as {}; if that is data, add {}", path_, lines, what, flag);
  keeps_empty_rows_ ? Warn("{}", text) : NoteOnce("{}", text);
}

size_t Table::SkipHeader(const TableFormatProto& given) {
  header_rows_ =
      given.has_header_rows() ? given.header_rows() : 1 + layout_.extra_rows.CountInHeader();
  CsvTokenizer tokenizer(layout_.dialect);
  size_t at = layout_.start;
  for (int seen = 0; seen < header_rows_ && at < text_.size();) {
    const CsvTokenizer::Row row = tokenizer.Next(std::string_view(text_).substr(at));
    if (!IsBlank(row.cells) && ++seen == 2 && !given.has_header_rows()) {
      SayPassedOver(LinesFrom(line_, header_rows_ - 1, row.cells), "part of the header",
                    "--header-rows 1");
    }
    at += row.bytes;
    line_ += row.lines;
  }
  return at;
}

// If more text follows, what looks like a footer is left for the next block.
void Table::CutFooter() {
  const int64_t longest = std::clamp<int64_t>(kMostColumns / names_.size(), 5, 200);
  CsvTokenizer tokenizer(layout_.dialect);
  std::vector<std::vector<std::string>> last_rows;
  int64_t filled = 0;
  for (int64_t row = size() - 1; row >= 0 && filled < footer_rows_.value_or(longest); --row) {
    const Cells cells = CellsOf(row, tokenizer);
    last_rows.emplace_back(cells.begin(), cells.end());
    filled += IsBlank(cells) ? 0 : 1;
  }
  const auto count = static_cast<int64_t>(
      footer_rows_ ? last_rows.size() : layout_.extra_rows.CountInFooter(last_rows));
  if (const auto summary = input_.ended() && !footer_rows_
                               ? layout_.extra_rows.FindSummary(last_rows, count)
                               : std::nullopt) {
    const int64_t row = size() - 1 - static_cast<int64_t>(*summary);
    const auto is_filled = [](const auto& cells) {
      return !std::ranges::all_of(cells, &std::string::empty);
    };
    Warn("{}: {} is read as data; if a footer starts there, add --footer-rows {}", path_,
         LinesFrom(LineOf(row), 1, CellsOf(row, tokenizer)),
         std::ranges::count_if(std::span(last_rows).first(*summary + 1), is_filled));
  }
  if (count == 0) return;
  int64_t first = size() - count;
  if (input_.ended() && !footer_rows_) {
    SayPassedOver(LinesFrom(LineOf(first), count, CellsOf(first, tokenizer)), "a footer",
                  "--footer-rows 0");
  }
  while (first > 0 && IsBlank(CellsOf(first - 1, tokenizer))) --first;
  indexed_ = rows_[first].offset;
  line_ = LineOf(first);
  rows_.resize(first);
  faults_.erase(faults_.lower_bound(first), faults_.end());
}

bool Table::ReadMore() {
  if (input_.ended()) return false;
  text_.erase(0, indexed_);
  rows_.clear();
  faults_.clear();
  Fetch();
  Index(0);
  CutFooter();
  return true;
}

void Table::Fetch() {
  At(path_, [&] { input_.ReadInto(text_, block_bytes_); });
  if (const size_t zero = text_.find('\0'); zero != std::string::npos) {
    Fail("{}:{}: it has a zero byte, and a table must be text; see --encoding", path_,
         line_ + std::count(text_.data(), text_.data() + zero, '\n'));
  }
  if (encoding_is_guessed()) {
    Warn(
        "{}: it is not UTF-8, so it is read as Windows-1252, which gives {}. If that is wrong, "
        "name its encoding, as in --encoding GBK or --encoding Windows-1251",
        path_, Shown(input_.guessed_text()));
  }
}

void Table::NameColumns(const TableProto& conf) {
  if (layout_.first_row.size() > kMostColumns)
    Fail("{}: it has too many columns; a table may have {}", path_, FormatCount(kMostColumns));
  std::map<std::string, int> uses;
  for (const std::string& cell : layout_.first_row) {
    const int index = static_cast<int>(names_.size());
    const std::string written = layout_.header && !Trimmed(cell).empty()
                                    ? std::string(Trimmed(cell))
                                    : fmt::format("column {}", index + 1);
    std::string name(index == 0 && RulesOf(conf) >= 2 ? Uncommented(written) : written);
    const bool repeated = by_name_.contains(name);
    while (!by_name_.emplace(name, index).second)
      name = fmt::format("{} ({})", written, ++uses[written] + 1);
    if (repeated)
      Warn("{}: column {} repeats a name, and is called {}", path_, index + 1, Shown(name));
    by_key_.emplace(KeyOf(name), index);
    by_key_.emplace(KeyOf(written), index);
    if (layout_.header && !IsDigit(written[0]))
      starts_name_.set(static_cast<uint8_t>(ToLower(written[0])))
          .set(static_cast<uint8_t>(ToUpper(written[0])));
    names_.push_back(std::move(name));
  }
}

std::optional<int> Table::Find(const std::string& column) const {
  if (const auto exact = by_name_.find(column); exact != by_name_.end()) return exact->second;
  if (const auto near = by_key_.find(KeyOf(column)); near != by_key_.end()) return near->second;
  return std::nullopt;
}

int Table::Require(const std::string& column, std::string_view wanted_as) const {
  if (const std::optional<int> named = Find(column)) return *named;
  int position = 0;
  const char* end = column.data() + column.size();
  const bool numeric = !column.empty() && std::from_chars(column.data(), end, position).ptr == end;
  if (numeric && position >= 1 && position <= std::ssize(names_)) return position - 1;
  Fail("{}: it has no column {} for {}{}", path_, Shown(column), wanted_as,
       numeric || !layout_.header
           ? fmt::format(
                 "; {}its columns count from 1 to {}",
                 layout_.header ? "" : "no header was found (see --skip-lines and --header), and ",
                 names_.size())
           : Suggest(column, names_));
}

void Table::Index(size_t at) {
  CsvTokenizer tokenizer(layout_.dialect);
  int64_t titles = 0;  // Among the last rows, if a header should follow.
  std::vector<int64_t> passed_over;
  ReserveHuge(rows_, CountOf('\n', text_) + 1);
  while (at < text_.size()) {
    if (text_.compare(at, 3, kByteOrderMark) == 0) at += 3;  // Where files were joined.
    if (const size_t bytes = PlainRowAt(at); bytes > 0) {
      rows_.push_back({std::exchange(at, at + bytes), line_++, true});
      titles = 0;
      continue;
    }
    const CsvTokenizer::Row row = tokenizer.Next(std::string_view(text_).substr(at));
    if (row.unfinished && !input_.ended() && text_.size() - at < kLongestRow) break;
    if (RepeatsHeader(row.cells)) {
      for (int64_t r = size() - titles; r < size(); ++r) {
        passed_over.push_back(LineOf(r));
        faults_.erase(r);
      }
      rows_.resize(size() - std::exchange(titles, 0));
      passed_over.push_back(line_);
    } else if (!IsBlank(row.cells) || KeepsBlank(row, at + row.bytes)) {
      rows_.push_back({at, line_, false});
      const bool sparse = row.cells.size() != names_.size() || row.cells.back().empty();
      titles = sparse && LooksLikeTitle(row.cells, names_.size()) ? titles + 1 : 0;
      Check(row);
    }
    at += row.bytes;
    line_ += row.lines;
  }
  indexed_ = at;
  if (passed_over.empty()) return;
  constexpr size_t kMostListed = 8;
  Note("{}: passed over {} that repeat the header, or are titles above it: {}{}", path_,
       Plural(std::ssize(passed_over), "line"),
       fmt::join(std::span(passed_over).first(std::min(passed_over.size(), kMostListed)), ", "),
       passed_over.size() > kMostListed ? ", ..." : "");
}

size_t Table::PlainRowAt(size_t at) const {
  const Dialect& dialect = layout_.dialect;
  const std::string_view rest = std::string_view(text_).substr(at);
  const std::string_view line = rest.substr(0, rest.find('\n'));
  const char separator = dialect.separators[0];
  if (dialect.merges || line.size() == rest.size() || line.empty()) return 0;
  // It might be blank, a header or a title.
  const bool unusual = line[0] <= ' ' || line[0] == separator ||
                       starts_name_[static_cast<uint8_t>(line[0])] || line.back() == separator ||
                       (line.size() > 1 && line.back() == '\r' && line.end()[-2] == separator);
  if (unusual || line.find(dialect.quote) != std::string_view::npos) return 0;
  return CountOf(separator, line) + 1 == names_.size() ? line.size() + 1 : 0;
}

// In a table of one column, even an empty line is a row, unless it ends the file.
bool Table::KeepsBlank(const CsvTokenizer::Row& row, size_t end) const {
  return keeps_empty_rows_ && row.cells.size() == names_.size() &&
         (names_.size() > 1 || !input_.ended() ||
          text_.find_first_not_of(" \r\n", end - row.bytes) != std::string::npos);
}

bool Table::RepeatsHeader(Cells cells) const {
  const std::vector<std::string>& header = layout_.first_row;
  const auto is_name = [&](std::string_view cell) {
    return cell.empty() ||
           (starts_name_[static_cast<uint8_t>(cell[0])] && Find(std::string(cell))) ||
           std::ranges::count(header, cell) > 0;
  };
  if (!layout_.header || cells.size() != header.size() ||
      cells.back().empty() != header.back().empty() || ParseNumber(header[0], {}) ||
      IsBlank(cells) || !std::ranges::all_of(cells, is_name)) {
    return false;
  }
  if (std::ranges::equal(cells, header, {}, KeyOf, KeyOf)) return true;
  std::set<std::string> keys;
  for (const std::string_view cell : cells) keys.insert(KeyOf(cell));
  if (keys.size() == header.size() && std::ranges::none_of(cells, &std::string_view::empty)) {
    Fail("{}:{}: it has the header's names in another order, so the rows below it would be misread",
         path_, line_);
  }
  return false;
}

void Table::Check(const CsvTokenizer::Row& row) {
  const size_t width = names_.size();
  const size_t count = row.cells.size();
  if (row.has_open_quote) {
    return AddFault(size() - 1,
                    fmt::format("a quote opens a cell and none closes it{}; see --quote",
                                row.unfinished && !input_.ended() ? " within 16 MB" : ""));
  }
  if (count < width) {
    return AddFault(size() - 1, fmt::format("it has {} of {}, and ends before column {} ({})",
                                            Plural(std::ssize(row.cells), "cell"), width, count + 1,
                                            Shown(names_[count])));
  }
  if (!IsBlank(row.cells.subspan(width))) {
    return AddFault(size() - 1, fmt::format("it has {} cells, and the table ends at column {}; a "
                                            "cell that holds the separator needs quotes",
                                            count, width));
  }
  const auto holds_rows = [&](std::string_view cell) {
    const int64_t breaks = std::ranges::count(cell, '\n');
    return breaks > 0 && width > 1 &&
           std::ranges::count(cell, layout_.dialect.separators[0]) >=
               breaks * static_cast<int64_t>(width - 1);
  };
  if (row.lines > 1 && std::ranges::any_of(row.cells, holds_rows)) {
    Warn("{}:{}: one quoted cell runs over {} lines; if those are rows, see --quote", path_, line_,
         row.lines);
  }
}

void Table::ReportFaults(bool skip, std::string_view fate) const {
  constexpr int kMostListed = 10;
  if (faults_.empty()) return;
  std::vector<std::string> lines;
  for (const auto& [row, why] : faults_) {
    if (std::ssize(lines) == kMostListed) {
      lines.push_back(fmt::format("and {} more", FormatCount(std::ssize(faults_) - kMostListed)));
      break;
    }
    lines.push_back(fmt::format("{}:{}: {}", path_, LineOf(row), why));
  }
  const std::string count = Plural(std::ssize(faults_), "bad row");
  if (skip) return Warn("{}\n  {} {}", fmt::join(lines, "\n  "), count, fate);
  Fail("{}\n  Mend the {}, or go on without by --skip-bad-rows (in a job, skip_bad_rows: true)",
       fmt::join(lines, "\n  "), count);
}

std::string ListOfLines(std::span<const int64_t> lines) {
  constexpr size_t kMostListed = 8;
  return fmt::format("{} {}{}", lines.size() > 1 ? "lines" : "line",
                     fmt::join(lines.first(std::min(lines.size(), kMostListed)), ", "),
                     lines.size() > kMostListed ? ", ..." : "");
}

}  // namespace lamina

#include "table/profile.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/parallel.h"

namespace lamina {
namespace {

struct SampledCell {
  std::string text;
  int64_t row;
};
using SampledColumn = std::vector<SampledCell>;

// Samples one row from each stretch of the table. It is not always the first, in case the table is
// periodic.
std::vector<SampledColumn> SampleColumns(const Table& table, const MissingCodes& codes) {
  constexpr int64_t kMostRows = 20'000;
  constexpr int64_t kMostCells = 50'000;
  const int64_t width = std::ssize(table.names());
  const int64_t count =
      std::min(table.size(), std::clamp<int64_t>(kMostCells / width, 500, kMostRows));
  std::vector<SampledColumn> columns(width);
  Tokenizer tokenizer(table.layout().dialect);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t begin = table.size() * i / count;
    const int64_t row = begin + i * 7919 % (table.size() * (i + 1) / count - begin);
    if (table.faults().contains(row)) continue;
    const Cells cells = table.CellsOf(row, tokenizer);
    for (int64_t c = 0; c < width; ++c) {
      if (!IsMissing(cells[c]) && !codes.Has(cells[c]))
        columns[c].push_back({std::string(Trimmed(cells[c])), row});
    }
  }
  return columns;
}

// For each of two readings, the cells that allow only that one.
struct Votes {
  int64_t first = 0;
  int64_t second = 0;
  std::string doubtful{};

  void Add(std::optional<double> a, std::optional<double> b, const std::string& cell) {
    first += a && !b ? 1 : 0;
    second += b && !a ? 1 : 0;
    if (a && b && *a != *b && doubtful.empty()) doubtful = cell;
  }
  void operator+=(const Votes& other) {
    first += other.first;
    second += other.second;
  }
  std::optional<bool> ForSecond() const {
    return first == second ? std::nullopt : std::optional(second > first);
  }
};

struct Evidence {
  Votes comma, day_first;
};

Evidence Weigh(const SampledColumn& column, char thousands) {
  Evidence evidence;
  int64_t numbers = 0;
  int64_t dates = 0;
  for (const auto& [text, row] : column) {
    const auto dot = ParseNumber(text, {'.', thousands});
    const auto comma =
        text.find_first_of(".,") == std::string::npos ? dot : ParseNumber(text, {',', thousands});
    evidence.comma.Add(dot, comma, text);
    numbers += dot || comma ? 1 : 0;
    if (dot || comma) continue;
    const auto month = ParseDate(text, {});
    const auto day = ParseDate(text, {.day_first = true});
    evidence.day_first.Add(month, day, text);
    dates += month || day ? 1 : 0;
  }
  if (2 * numbers < std::ssize(column)) evidence.comma = {};
  if (2 * dates < std::ssize(column)) evidence.day_first = {};
  return evidence;
}

char ThousandsOf(const TableFormatProto& format) {
  if (format.has_decimal() && format.decimal() != "." && format.decimal() != ",") {
    Fail("decimal is {}, and must be \".\" or \",\"", Shown(format.decimal()));
  }
  if (!format.has_thousands()) return CellStyle::kAnyMark;
  if (format.thousands() == "none") return CellStyle::kNoMark;
  if (format.thousands().size() != 1 || format.thousands() == format.decimal()) {
    Fail("thousands is {}, and must be none, or one ASCII character that is not the decimal mark",
         Shown(format.thousands()));
  }
  return format.thousands()[0];
}

// The setting decides; then the column's own cells, the training file, and the other columns.
void ChooseStyle(const Table& table, const TableProto& conf, const FoundColumnProto* found,
                 const Evidence& own, const Evidence& all, ColumnProfile& profile) {
  const TableFormatProto& given = conf.format();
  const TableFormatProto& trained = conf.found().format();
  const std::string& separators = table.layout().dialect.separators;
  const bool dotted = own.comma.doubtful.find('.') != std::string::npos;
  std::optional<bool> comma = given.has_decimal() ? given.decimal() == "," : own.comma.ForSecond();
  if (!given.has_decimal() && (given.thousands() == "." || given.thousands() == ","))
    comma = given.thousands() == ".";
  const std::optional<bool> others = all.comma.ForSecond();
  const bool saved_alike = trained.separator() == separators.substr(0, 1) &&
                           others.value_or(trained.decimal() == ",") == (trained.decimal() == ",");
  if (!comma && found != nullptr && saved_alike) comma = found->decimal_comma();
  // Between commas, a cell such as "1,2" may be a list, and the columns may disagree.
  const bool unsure =
      (others == true && separators == "," && dotted) ||
      20 * std::min(all.comma.first, all.comma.second) > all.comma.first + all.comma.second;
  if (!comma && !unsure) comma = others;
  const bool usual = !unsure && (separators == "," || (separators != ";" && dotted));
  if (!comma && !usual) profile.doubtful_number = own.comma.doubtful;
  profile.style.decimal = comma.value_or(others.value_or(false)) ? ',' : '.';

  std::optional<bool> day_first =
      given.has_day_first() ? given.day_first() : own.day_first.ForSecond();
  if (!day_first) day_first = all.day_first.ForSecond();
  if (!day_first && trained.has_day_first()) day_first = trained.day_first();
  if (!day_first) profile.doubtful_date = own.day_first.doubtful;
  profile.has_day_order = day_first || !own.day_first.doubtful.empty();
  profile.style.day_first =
      day_first.value_or(own.day_first.doubtful.find('.') < 3 || separators == ";");
}

void Count(const SampledColumn& column, const MissingCodes& codes, ColumnProfile& profile) {
  std::unordered_set<std::string_view> texts;
  std::unordered_set<double> numbers;
  std::optional<double> lead;  // The number minus the row's number.
  for (const auto& [text, row] : column) {
    const std::optional<double> number = ParseNumber(text, profile.style);
    if (number && codes.Has(*number)) continue;
    ++profile.filled;
    if (!number) texts.insert(text);
    if (const std::optional<bool> truth = ParseBoolean(text))
      ++(*truth ? profile.yeses : profile.noes);
    profile.dates += !number && ParseDate(text, profile.style) ? 1 : 0;
    const auto spaces = std::ranges::count(text, ' ');
    profile.phrases += spaces >= 1 ? 1 : 0;
    profile.sentences += spaces >= 4 ? 1 : 0;
    profile.counts_rows =
        profile.counts_rows && number &&
        *number - static_cast<double>(row) == lead.value_or(*number - static_cast<double>(row));
    if (!number) continue;
    lead = *number - static_cast<double>(row);
    ++profile.numbers;
    profile.long_numbers += text.size() > 4 ? 1 : 0;
    numbers.insert(*number);
    profile.whole_numbers += *number == std::floor(*number) ? 1 : 0;
    profile.padded_numbers += text.size() > 3 && text[0] == '0' &&
                                      text.find_first_not_of("0123456789") == std::string::npos
                                  ? 1
                                  : 0;
  }
  profile.distinct_numbers = std::ssize(numbers);
  profile.distinct = std::ssize(texts) + std::ssize(numbers);
}

bool IsNamedAsId(const std::string& name) {
  std::string words = " ";
  for (const char c : name) words += IsLower(ToLower(c)) ? ToLower(c) : ' ';
  words += ' ';
  const auto has = [&](const char* word) { return words.find(word) != std::string::npos; };
  return std::ranges::any_of(
             std::array{" id ", " uuid ", " guid ", " key ", " index ", " unnamed "}, has) ||
         words.ends_with(" no ") || words.ends_with(" no  ") || words.ends_with(" number ") ||
         name.ends_with("Id") || (name.ends_with("ID") && std::ranges::any_of(name, IsLower)) ||
         name == "#";
}

}  // namespace

MissingCodes::MissingCodes(const TableProto& conf) {
  for (const std::string& code : conf.missing()) {
    keys_.push_back(KeyOf(code));
    const std::optional<double> number =
        ParseNumber(code, {code.find(',') == std::string::npos ? '.' : ','});
    if (number) numbers_.push_back(*number);
  }
}

bool MissingCodes::Has(std::string_view cell) const {
  return !keys_.empty() && std::ranges::count(keys_, KeyOf(cell)) > 0;
}

std::vector<ColumnProfile> Profile(const Table& table, const TableProto& conf) {
  const MissingCodes codes(conf);
  const std::vector<SampledColumn> columns = SampleColumns(table, codes);
  const char thousands = ThousandsOf(conf.format());
  std::vector<Evidence> evidence(columns.size());
  ParallelEach(std::ssize(columns), table.size(),
               [&](int64_t c) { evidence[c] = Weigh(columns[c], thousands); });
  Evidence all;
  for (const Evidence& own : evidence) {
    all.comma += own.comma;
    all.day_first += own.day_first;
  }
  std::vector<const FoundColumnProto*> found(columns.size());
  const auto recall = [&](const FoundColumnProto& column) {
    if (const std::optional<int> index = table.Find(column.name())) found[*index] = &column;
  };
  std::ranges::for_each(conf.found().column(), recall);
  if (conf.found().has_target()) recall(conf.found().target());
  std::vector<ColumnProfile> profiles(columns.size(), {{.thousands = thousands}});
  ParallelEach(std::ssize(columns), table.size(), [&](int64_t c) {
    ChooseStyle(table, conf, found[c], evidence[c], all, profiles[c]);
    Count(columns[c], codes, profiles[c]);
  });
  return profiles;
}

Inference InferKind(const std::string& name, const ColumnProfile& profile) {
  constexpr int64_t kEnoughToJudge = 12;
  const auto most = [&](int64_t count) { return 10 * count >= 8 * profile.filled; };
  const bool many = profile.filled >= kEnoughToJudge;
  if (profile.filled == 0) return {CATEGORY};  // The sample may have missed a few values.
  const bool both = profile.yeses > 0 && profile.noes > 0;
  if (both && profile.yeses + profile.noes == profile.filled && profile.numbers < profile.filled)
    return {BOOLEAN};
  if (most(profile.dates)) return {DATE};
  // Words in a column of numbers are treated as stray values if there are few of them, or few
  // distinct words among many numbers.
  const int64_t words = profile.distinct - profile.distinct_numbers;
  const bool strays = 50 * profile.numbers >= 49 * profile.filled ||
                      (most(profile.numbers) && profile.distinct_numbers > 2 * words) ||
                      (words <= 5 && profile.distinct_numbers >= kEnoughToJudge);
  const bool varied = profile.filled >= 8 * kEnoughToJudge
                          ? 2 * profile.distinct > profile.filled
                          : 10 * profile.distinct > 9 * profile.filled;
  // Leading zeros mark a column as codes, unless it has too many distinct values for that, as with
  // times such as 0530.
  if (strays && (profile.padded_numbers == 0 || (varied && profile.long_numbers == 0))) {
    const bool unique =
        100 * profile.distinct >= 99 * profile.filled && profile.whole_numbers == profile.numbers;
    if (many && unique && (profile.counts_rows || IsNamedAsId(name)))
      return {std::nullopt, "an id"};
    return {NUMBER};
  }

  const bool remarks =
      most(profile.sentences) && profile.distinct > 5 && 10 * profile.distinct > profile.filled;
  if (many && (varied || remarks))
    return {std::nullopt, 2 * profile.phrases > profile.filled ? "free text" : "an id"};
  return {CATEGORY};
}

}  // namespace lamina

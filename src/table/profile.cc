#include "table/profile.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/parallel.h"
#include "table/reading_rules.h"

namespace lamina {
namespace {

struct SampledCell {
  std::string text;
  int64_t row;
};
struct SampledColumn {
  std::vector<SampledCell> cells;          // Those that are not missing.
  std::map<std::string, int64_t> missing;  // How many have each text.
};

// Samples one row from each stretch of the table. It is not always the first, in case the table is
// periodic.
std::vector<SampledColumn> SampleColumns(const Table& table, const MissingCodes& codes) {
  constexpr int64_t kMostRows = 20'000;
  constexpr int64_t kMostCells = 50'000;
  const int64_t width = std::ssize(table.names());
  const int64_t count =
      std::min(table.size(), std::clamp<int64_t>(kMostCells / width, 500, kMostRows));
  std::vector<SampledColumn> columns(width);
  CsvTokenizer tokenizer(table.layout().dialect);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t begin = table.size() * i / count;
    const int64_t row = begin + i * 7919 % (table.size() * (i + 1) / count - begin);
    if (table.faults().contains(row)) continue;
    const Cells cells = table.CellsOf(row, tokenizer);
    for (int64_t c = 0; c < width; ++c) {
      if (codes.Has(cells[c])) continue;
      std::string text(Trimmed(cells[c]));
      if (IsMissing(text)) {
        ++columns[c].missing[text];
      } else {
        columns[c].cells.push_back({std::move(text), row});
      }
    }
  }
  return columns;
}

// The commonest unit, if a fifth of the cells have it. Beside bare numbers, k or M multiplies.
void FindUnit(const SampledColumn& column, ColumnProfile& profile) {
  std::map<std::pair<std::string_view, bool>, std::vector<std::string_view>> units;
  bool bare = false;
  for (const auto& [text, row] : column.cells) {
    const Quantity quantity = SplitUnit(text);
    if (quantity.unit.empty()) {
      bare = bare || (text != "0" && IsNumber(text));
    } else if (IsNumber(quantity.number) && !IsValue(text)) {
      units[{Singular(quantity.unit), quantity.unit_leads}].push_back(quantity.unit);
    }
  }
  const auto usual =
      std::ranges::max_element(units, {}, [](const auto& unit) { return unit.second.size(); });
  if (units.empty() || 5 * usual->second.size() < column.cells.size()) return;
  const std::string_view unit = std::ranges::max(usual->second);
  if (bare && (unit == "k" || unit == "K" || unit == "M" || unit == "B")) return;
  profile.style.unit = unit;
  profile.unit_leads = usual->first.second;
  profile.with_unit = std::ssize(usual->second);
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

Evidence Weigh(const SampledColumn& column, const CellStyle& usual) {
  CellStyle other = usual;
  other.decimal = ',';
  other.day_first = true;
  Evidence evidence;
  int64_t numbers = 0;
  int64_t dates = 0;
  for (const auto& [text, row] : column.cells) {
    const auto dot = ParseNumber(text, usual);
    const auto comma =
        text.find_first_of(".,") == std::string::npos ? dot : ParseNumber(text, other);
    evidence.comma.Add(dot, comma, text);
    numbers += dot || comma ? 1 : 0;
    if (dot || comma) continue;
    const auto month = ParseDate(text, usual);
    const auto day = ParseDate(text, other);
    evidence.day_first.Add(month, day, text);
    dates += month || day ? 1 : 0;
  }
  if (2 * numbers < std::ssize(column.cells)) evidence.comma = {};
  if (2 * dates < std::ssize(column.cells)) evidence.day_first = {};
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

// The start of the hundred years in whose middle `years` lie. Years of two digits are cut apart at
// their widest gap, and put in the century that has their middle in 1940 to 2039.
int FirstYearFor(const std::set<int>& years, bool two_digits) {
  int first = *years.begin();
  int last = *years.rbegin();
  for (auto year = years.begin(); two_digits && std::next(year) != years.end(); ++year) {
    if (*year + 100 - *std::next(year) < last - first)
      std::tie(first, last) = std::pair(*std::next(year), *year + 100);
  }
  const int middle = (first + last + 1) / 2;
  return two_digits ? 1940 + (middle - 1940) % 100 - 50 : std::clamp(middle - 50, 0, 9900);
}

// Read as a year, a day of the month scatters the dates over 31 years.
bool MayBeYearFirst(const SampledColumn& column, CellStyle style, const std::set<int>& years) {
  if (std::exchange(style.year_first, true) || std::ssize(years) < kEnoughToJudge) return false;
  std::set<int> leading;
  for (const auto& [text, row] : column.cells) {
    const std::optional<Date> date = ReadDate(text, style);
    if (!date) return false;
    leading.insert(date->year);
  }
  return 2 * leading.size() < years.size();
}

void SurveyDates(const SampledColumn& column, const TableFormatProto& given,
                 ColumnProfile& profile) {
  DateSurvey& survey = profile.survey;
  CellStyle& style = profile.style;
  style.first_year = style.rules >= 2 ? 1940 : style.first_year;
  std::map<bool, std::set<int>> years;  // By whether they have two digits.
  for (const auto& [text, row] : column.cells) {
    const bool number = ParseNumber(text, style).has_value();
    const std::optional<Date> date =
        number && text.size() != 8 ? std::nullopt : ReadDate(text, style);
    if (!date || (number && (date->year < 1900 || date->year > 2099))) continue;
    ++(number ? profile.compact_dates : profile.dates);
    years[date->short_year].insert(date->year);
    if (date->short_year && survey.short_year.empty()) survey.short_year = text;
    if (date->utc_offset) ++survey.offsets[*date->utc_offset];
    if (survey.zone.empty()) survey.zone = date->zone;
  }
  if (years.contains(true) && !given.has_day_first())
    survey.may_be_year_first = MayBeYearFirst(column, style, years[true]);
  if (style.rules >= 2 && !years.empty())
    style.first_year = FirstYearFor(years.rbegin()->second, years.rbegin()->first);
  if (given.has_first_year()) style.first_year = given.first_year();
  if (style.rules >= 2 && !survey.offsets.empty() && !given.ignore_offsets()) {
    style.utc_offset = std::ranges::max_element(survey.offsets, {}, [](const auto& offset) {
                         return offset.second;
                       })->first;
  }
}

// Spellings are merged, and words such as NA are missing, unless the column shows that they mean
// something: it would have one value left, or it has empty cells for what is missing.
void FindMeanings(const SampledColumn& column, const std::unordered_set<std::string_view>& texts,
                  ColumnProfile& profile) {
  constexpr int64_t kCommon = 5;
  const auto is_like_first = [&](std::string_view text) {
    return KeyOf(text) == KeyOf(*texts.begin());
  };
  profile.differs_only_in_case =
      texts.size() > 1 && profile.numbers == 0 && std::ranges::all_of(texts, is_like_first);
  if (column.missing.size() != 2) return;
  const auto& [blank, blanks] = *column.missing.begin();
  const auto& [word, words] = *column.missing.rbegin();
  if (blank.empty() && std::min(blanks, words) >= kCommon &&
      (word == "NA" || !IsSurelyMissing(word)))
    profile.word_beside_blanks = word;
}

void AddNotation(const std::string& text, double number, ColumnProfile& profile) {
  const std::string notation(NotationOf(text));
  if (!notation.empty() || std::abs(number) > 1) profile.notations.try_emplace(notation, text);
  if (profile.style.notation.empty()) profile.style.notation = notation;
}

// Chinese, Japanese and Thai have no spaces, and their characters take three bytes.
bool IsPhrase(std::string_view text) {
  constexpr int kFewestWideCharacters = 5;
  return text.find(' ') != std::string_view::npos ||
         std::ranges::count_if(text, [](unsigned char c) { return c >= 0xE0; }) >=
             kFewestWideCharacters;
}

void Count(const SampledColumn& column, const MissingCodes& codes, ColumnProfile& profile) {
  constexpr size_t kFirstValues = 4;
  constexpr size_t kExactDigits = 15;
  std::unordered_set<std::string_view> texts, long_integers;
  std::unordered_set<double> numbers;
  std::optional<double> lead;  // The number minus the row's number.
  bool counts_rows = true;
  for (const auto& [text, row] : column.cells) {
    const std::optional<double> number = ParseNumber(text, profile.style);
    if (number && codes.Has(*number)) continue;
    ++profile.filled;
    if (profile.first_values.size() < kFirstValues) profile.first_values.push_back(text);
    if (!number && texts.insert(text).second && texts.size() == 1) profile.first_word = text;
    if (const std::optional<bool> truth = ParseBoolean(text))
      ++(*truth ? profile.yeses : profile.noes);
    profile.phrases += IsPhrase(text) ? 1 : 0;
    profile.sentences += std::ranges::count(text, ' ') >= 4 ? 1 : 0;
    counts_rows =
        counts_rows && number &&
        *number - static_cast<double>(row) == lead.value_or(*number - static_cast<double>(row));
    if (!number) continue;
    lead = *number - static_cast<double>(row);
    ++profile.numbers;
    profile.long_numbers += text.size() > 4 ? 1 : 0;
    numbers.insert(*number);
    AddNotation(text, *number, profile);
    profile.whole_numbers += *number == std::floor(*number) ? 1 : 0;
    if (!std::ranges::all_of(text, IsDigit)) continue;
    profile.padded_numbers += text.size() > 3 && text[0] == '0' ? 1 : 0;
    if (text.size() > kExactDigits) long_integers.insert(text);
  }
  profile.too_long = 2 * long_integers.size() > 3 * numbers.size();
  profile.distinct_numbers = profile.too_long ? std::ssize(long_integers) : std::ssize(numbers);
  profile.distinct = std::ssize(texts) + profile.distinct_numbers;
  if (counts_rows && profile.filled >= kEnoughToJudge) profile.counts_from = lead;
  FindMeanings(column, texts, profile);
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
  const TableFormatProto& given = conf.format();
  const CellStyle usual{.thousands = ThousandsOf(given),
                        .year_first = given.year_first() || (!given.has_day_first() &&
                                                             conf.found().format().year_first()),
                        .rules = RulesOf(conf)};
  std::vector<ColumnProfile> profiles(columns.size(), {usual});
  std::vector<Evidence> evidence(columns.size());
  ParallelEach(std::ssize(columns), table.size(), [&](int64_t c) {
    if (usual.rules >= 2) FindUnit(columns[c], profiles[c]);
    evidence[c] = Weigh(columns[c], profiles[c].style);
  });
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
  ParallelEach(std::ssize(columns), table.size(), [&](int64_t c) {
    ChooseStyle(table, conf, found[c], evidence[c], all, profiles[c]);
    SurveyDates(columns[c], given, profiles[c]);
    Count(columns[c], codes, profiles[c]);
  });
  return profiles;
}

}  // namespace lamina

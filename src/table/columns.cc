#include "table/columns.h"

#include <fmt/ranges.h>

#include <cmath>
#include <unordered_map>

#include "base/fail.h"
#include "base/huge_pages.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "table/column_notes.h"
#include "table/labels.h"
#include "table/reading_rules.h"

namespace lamina {
namespace {

constexpr int64_t kChunkRows = 8192;

std::string NounFor(const ColumnRequest& request) {
  if (request.kind != NUMBER) return request.kind == DATE ? "date" : "yes or no";
  return request.style.unit.empty() ? "number" : "number in " + Shown(request.style.unit);
}

bool IsWords(ColumnKind kind) { return HasSpellings(kind) || kind == BOOLEAN; }

// Parses a number such as -12.345, with so few digits that one division rounds it correctly.
// Returns NaN for anything else.
double TakeShortDecimal(const char*& at, char decimal) {
  constexpr int kExactDigits = 15;
  static constexpr std::array kPowers{1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                      1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const int negative = *at == '-' ? 1 : 0;
  at += negative;
  uint64_t digits = 0;
  const auto take_digits = [&] {
    const char* first = at;
    for (uint8_t digit = 0; (digit = *at - '0') < 10; ++at) digits = 10 * digits + digit;
    return at - first;
  };
  const int64_t before = take_digits();
  const int64_t after = *at == decimal ? (++at, take_digits()) : 0;
  if (before + after == 0 || before + after > kExactDigits) return NAN;
  return static_cast<double>(static_cast<int64_t>(digits)) / kPowers[after] * (1 - 2 * negative);
}

// Numbers the distinct texts in the order in which they first appear.
class Spellings {
 public:
  int64_t IndexOf(std::string_view text) {
    if (const auto found = indices_.find(text); found != indices_.end()) return found->second;
    return indices_.emplace(texts_.emplace_back(text), indices_.size()).first->second;
  }
  const std::deque<std::string>& texts() const { return texts_; }

 private:
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, int64_t> indices_;
};

struct Strays {
  int64_t count = 0;
  int64_t first_row = 0;
  std::string first{};

  void Add(const Strays& more) {
    if (count == 0) std::tie(first_row, first) = std::tie(more.first_row, more.first);
    count += more.count;
  }
};

// What one thread finds in a run of rows.
struct Chunk {
  std::map<size_t, Spellings> spellings;  // These two by request.
  std::map<size_t, Strays> strays;
  std::map<int64_t, std::string> faults;
};

class ColumnReader {
 public:
  ColumnReader(Table& table, const std::vector<ColumnRequest>& requests, const MissingCodes& codes)
      : table_(table),
        requests_(requests),
        codes_(codes),
        chunks_((table.size() + kChunkRows - 1) / kChunkRows),
        columns_(requests.size()),
        cells_(requests.size()),
        request_of_(table.names().size(), -1) {
    bool quick = true;
    for (int c = 0; c < std::ssize(requests); ++c) {
      const bool first = std::exchange(request_of_[requests[c].index], c) < 0;
      quick = quick && first && table.layout().dialect.separators[0] != requests[c].style.decimal;
    }
    if (!quick || std::string_view("-0123456789").find(table.layout().dialect.separators[0]) !=
                      std::string_view::npos)
      request_of_.clear();
  }

  std::vector<Column> Run() && {
    ParallelEach(std::ssize(columns_), table_.size(), [&](int64_t c) {
      columns_[c] = {table_.names()[requests_[c].index], requests_[c].kind, requests_[c].style};
      if (Borrow(c)) return;
      std::vector<double>& values = columns_[c].values.Mutable();
      ReserveHuge(values, table_.size());
      values.resize(table_.size(), NAN);
      cells_[c] = values.data();
    });
    ParallelEach(std::ssize(chunks_), kChunkRows, [&](int64_t i) { ReadChunk(i); });
    for (size_t c = 0; c < columns_.size(); ++c)
      WarnOfStrays(c, IsWords(columns_[c].kind) ? ReadWords(c) : JoinStrays(c));
    for (Chunk& chunk : chunks_) {
      for (auto& [row, why] : chunk.faults) table_.AddFault(row, std::move(why));
    }
    return std::move(columns_);
  }

 private:
  bool IsUsual(double number) const { return !IsOutOfRange(number, 1) && !codes_.Has(number); }

  // Uses a frame's column without a copy, unless a number is out of range or a missing-value code.
  bool Borrow(size_t c) {
    const FrameColumn* source = table_.typed(requests_[c].index);
    if (source == nullptr || requests_[c].kind != NUMBER) return false;
    std::optional<ColumnValues> numbers = source->Borrow();
    if (!numbers || !std::ranges::all_of(numbers->All(), [&](double x) { return IsUsual(x); }))
      return false;
    columns_[c].values = *std::move(numbers);
    return true;
  }

  void ReadChunk(int64_t index) {
    if (table_.typed(0) != nullptr) return ReadTypedChunk(index);
    Dialect dialect = table_.layout().dialect;
    dialect.trims = false;
    CsvTokenizer tokenizer(dialect);
    for (int64_t row = index * kChunkRows; row < std::min((index + 1) * kChunkRows, table_.size());
         ++row) {
      if (const char* text = table_.PlainText(row); text != nullptr && !request_of_.empty()) {
        ReadPlainRow(text, row, chunks_[index]);
        continue;
      }
      if (table_.faults().contains(row)) continue;
      const Cells cells = table_.CellsOf(row, tokenizer);
      for (size_t c = 0; c < requests_.size(); ++c)
        cells_[c][row] = ValueOf(cells[requests_[c].index], c, row, chunks_[index]);
    }
  }

  // A frame's numbers are taken as they are, unless they need a closer look.
  void ReadTypedChunk(int64_t index) {
    std::string buffer;
    for (size_t c = 0; c < requests_.size(); ++c) {
      if (cells_[c] == nullptr) continue;
      const FrameColumn& source = *table_.typed(requests_[c].index);
      const bool numeric =
          requests_[c].kind == NUMBER && source.type() == FrameColumn::Type::kNumber;
      for (int64_t row = index * kChunkRows;
           row < std::min((index + 1) * kChunkRows, table_.size()); ++row) {
        const double number = numeric ? source.Number(row) : NAN;
        const bool usual = numeric && IsUsual(number);
        cells_[c][row] = usual ? number : ValueOf(source.Text(row, buffer), c, row, chunks_[index]);
      }
    }
  }

  // Most cells are read in the same pass that finds their ends.
  void ReadPlainRow(const char* at, int64_t row, Chunk& chunk) {
    const char separator = table_.layout().dialect.separators[0];
    for (const int c : request_of_) {
      const char* begin = at;
      const bool numeric = c >= 0 && requests_[c].kind == NUMBER && codes_.numbers().empty();
      const double number = numeric ? TakeShortDecimal(at, requests_[c].style.decimal) : NAN;
      const char* after_number = at;
      while (*at != separator && *at != '\n') ++at;
      const bool whole = !std::isnan(number) &&
                         (at == after_number || (at == after_number + 1 && *after_number == '\r'));
      if (c >= 0) {
        const char* end = at > begin && at[-1] == '\r' ? at - 1 : at;
        cells_[c][row] = whole ? number : ValueOf({begin, end}, c, row, chunk);
      }
      ++at;
    }
  }

  static std::optional<double> Parse(std::string_view cell, const ColumnRequest& request) {
    if (request.kind == DATE) return ParseDate(cell, request.style);
    const std::optional<double> number = ParseNumber(cell, request.style);
    if (number || !request.binary) return number;
    return ParseBoolean(cell);
  }

  // For a category or a boolean, it only numbers the text. ReadWords reads each text once.
  double ValueOf(std::string_view cell, size_t c, int64_t row, Chunk& chunk) const {
    const ColumnRequest& request = requests_[c];
    if (IsWords(request.kind)) return static_cast<double>(chunk.spellings[c].IndexOf(cell));
    cell = Trimmed(cell);
    const auto refuse = [&](const std::string& why) {
      chunk.faults.emplace(row, fmt::format("column {} ({}) is {}, {}", request.index + 1,
                                            Shown(columns_[c].name), Shown(cell), why));
      return NAN;
    };
    const std::optional<double> value = Parse(cell, request);
    if (value && (request.kind != NUMBER || !codes_.Has(*value))) {
      const bool narrow = request.required || request.style.rules < 2;  // A prediction is fp32.
      if (!IsOutOfRange(*value, narrow ? 1 : request.style.rules)) return *value;
      return refuse(fmt::format("and must be a finite number {}; or see --missing",
                                narrow ? "that fp32 can hold" : "below 1e150"));
    }
    if (value || IsMissing(cell) || codes_.Has(cell)) return NAN;
    if (request.required) return refuse("which is no " + NounFor(request));
    chunk.strays[c].Add({1, row, std::string(cell)});
    return NAN;
  }

  bool IsMissingWord(std::string_view text, const ColumnRequest& request) const {
    const bool is_label = request.required && !request.style.only_empty_is_missing;
    return (is_label ? IsSurelyMissing(text) : CountsAsMissing(text, request.style)) ||
           codes_.Has(text);
  }

  // Replaces the chunks' own numbers for their texts by the column's values.
  Strays ReadWords(size_t c) {
    Column& column = columns_[c];
    Spellings written, trimmed;
    std::vector<double> meanings;  // Of each written form.
    const auto index_of = [&](const std::string& text) {
      const int64_t index = written.IndexOf(text);
      if (index < std::ssize(meanings)) return index;
      const std::optional<bool> truth = column.kind == BOOLEAN ? ParseBoolean(text) : std::nullopt;
      const bool missing = !truth && IsMissingWord(text, requests_[c]);
      column.written.push_back({text, 0, missing});
      meanings.push_back(truth ? static_cast<double>(*truth)
                         : missing || column.kind == BOOLEAN
                             ? NAN
                             : static_cast<double>(trimmed.IndexOf(Trimmed(text))));
      return index;
    };
    Strays strays;
    for (int64_t i = 0; i < std::ssize(chunks_); ++i) {
      std::vector<int64_t> indices;
      for (const std::string& text : chunks_[i].spellings[c].texts())
        indices.push_back(index_of(text));
      chunks_[i].spellings.erase(c);
      for (int64_t row = i * kChunkRows; row < std::min((i + 1) * kChunkRows, table_.size());
           ++row) {
        double& value = cells_[c][row];
        if (std::isnan(value)) continue;
        const int64_t index = indices[static_cast<size_t>(value)];
        WrittenForm& form = column.written[index];
        ++form.count;
        value = meanings[index];
        if (std::isnan(value) && !form.missing) strays.Add({1, row, form.text});
      }
    }
    column.spellings.assign(trimmed.texts().begin(), trimmed.texts().end());
    if (const ColumnRequest& request = requests_[c];
        request.trained != nullptr && !request.required && column.kind != TEXT)
      NoteNewSpelling(PlaceOfColumn(table_, request.index), column, *request.trained);
    return strays;
  }

  Strays JoinStrays(size_t c) {
    Strays all;
    for (Chunk& chunk : chunks_) {
      if (chunk.strays.contains(c)) all.Add(chunk.strays[c]);
    }
    return all;
  }

  void WarnOfStrays(size_t c, const Strays& strays) const {
    if (strays.count == 0) return;
    Warn("{}:{}: column {} ({}) is {}, which is no {}; it counts as missing{}", table_.path(),
         table_.LineOf(strays.first_row), requests_[c].index + 1, Shown(columns_[c].name),
         Shown(Trimmed(strays.first)), NounFor(requests_[c]),
         strays.count > 1 ? fmt::format(", as do {} more", FormatCount(strays.count - 1)) : "");
  }

  Table& table_;
  const std::vector<ColumnRequest>& requests_;
  const MissingCodes& codes_;
  std::vector<Chunk> chunks_;
  std::vector<Column> columns_;
  std::vector<double*> cells_;  // Each column's values, or null if they are borrowed.
  std::vector<int>
      request_of_;  // For each of the table's columns, or -1. Empty if ReadPlainRow cannot serve.
};

// Where the training file's columns lie in a file that does not name them: all, or all but the
// target.
std::map<std::string, int> Positions(const Table& table, const TableFindingsProto& found) {
  std::vector<std::string> names(found.column_name().begin(), found.column_name().end());
  if (table.names().size() != names.size()) names = NamesWithoutTargets(found);
  if (table.names().size() != names.size()) {
    Fail("{}: it has {} and no header with the model's names, and the model was trained on {}{}",
         table.path(), Plural(std::ssize(table.names()), "column"), found.column_name_size(),
         found.has_target() ? ", with the target" : "");
  }
  std::map<std::string, int> positions;
  for (const std::string& name : names) positions.emplace(name, positions.size());
  if (found.format().header())
    Warn("{}: it has no header, so its columns are taken to be in the training file's order",
         table.path());
  return positions;
}

}  // namespace

std::vector<Column> ReadColumns(Table& table, const std::vector<ColumnRequest>& requests,
                                const MissingCodes& codes) {
  return ColumnReader(table, requests, codes).Run();
}

std::string PlaceOfColumn(const Table& table, int index) {
  return fmt::format("{}: column {} ({})", table.path(), index + 1, Shown(table.names()[index]));
}

ColumnRequest RequestFor(const Table& table, int index, ColumnKind kind,
                         const ColumnProfile& profile, const TableProto& conf,
                         const FoundColumnProto* trained) {
  const std::string column = PlaceOfColumn(table, index);
  if (kind == NUMBER && !profile.doubtful_number.empty()) {
    Fail(
        "{} has {}, and no cell shows whether that is a decimal mark or a thousands mark; say "
        "which by --decimal . or --decimal , (in a job, format {{ decimal }})",
        column, Shown(profile.doubtful_number));
  }
  if (kind == DATE && !profile.doubtful_date.empty()) {
    Warn(
        "{} has {}, and no date shows whether the day or the month comes first; taking the {}. See "
        "--dates (in a job, format {{ day_first }})",
        column, Shown(profile.doubtful_date), profile.style.day_first ? "day" : "month");
  }
  const TableFormatProto& then = conf.found().format();
  if (kind == DATE && profile.has_day_order && !conf.format().has_day_first() &&
      then.has_day_first() && then.day_first() != profile.style.day_first) {
    Warn("{} is read with the {} first, as its dates show, and in training it was not; see --dates",
         column, profile.style.day_first ? "day" : "month");
  }
  if (kind == NUMBER) WarnOfNotations(column, profile, trained);
  CellStyle style = trained != nullptr ? AsTrained(profile.style, *trained) : profile.style;
  if (conf.format().has_first_year()) style.first_year = conf.format().first_year();
  if (conf.format().ignore_offsets()) style.utc_offset.reset();
  if (kind == DATE) NoteDates(column, profile.survey, style, conf);
  return {.index = index, .kind = kind, .style = style, .trained = trained};
}

std::vector<ColumnRequest> MatchColumns(const Table& table, const TableProto& conf,
                                        const std::vector<ColumnProfile>& profiles,
                                        bool with_target) {
  const TableFindingsProto& found = conf.found();
  const auto is_named = [&](const FoundColumnProto& column) {
    return table.Find(column.name()).has_value();
  };
  const bool by_name = table.layout().header &&
                       (found.format().header() || std::ranges::all_of(found.column(), is_named));
  const std::map<std::string, int> positions =
      by_name ? std::map<std::string, int>() : Positions(table, found);
  std::vector<ColumnRequest> requests;
  const auto request = [&](const FoundColumnProto& column, const char* role) {
    const std::optional<int> index = by_name ? table.Find(column.name())
                                     : positions.contains(column.name())
                                         ? std::optional(positions.at(column.name()))
                                         : std::nullopt;
    if (!index) {
      Fail("{}: it lacks the column {}, {}{}", table.path(), Shown(column.name()), role,
           by_name ? Suggest(column.name(), table.names()) : "");
    }
    const ColumnProfile& profile = profiles[*index];
    ColumnRequest& own =
        requests.emplace_back(RequestFor(table, *index, column.kind(), profile, conf, &column));
    own.binary = column.binary();
    const bool other_unit = column.kind() == NUMBER && 2 * profile.with_unit > profile.filled &&
                            Singular(profile.style.unit) != Singular(column.unit());
    if (other_unit && (column.has_unit() || profile.distinct >= 5)) {
      Fail("{} is in {}, and in training it {}", PlaceOfColumn(table, *index),
           Shown(profile.style.unit),
           column.has_unit() ? "was in " + Shown(column.unit()) : "had no unit");
    }
    const bool readable = HasSpellings(column.kind()) ||
                          profile.numbers + profile.dates + profile.yeses + profile.noes > 0;
    if (!readable && profile.distinct >= 5) {
      Fail("{} has no {}, and in training it was of those", PlaceOfColumn(table, *index),
           NounFor(own));
    }
  };
  for (const FoundColumnProto& column : found.column()) request(column, "which the model needs");
  if (!with_target) return requests;
  for (const FoundColumnProto* target : TargetsOf(found)) {
    request(*target, "which is the target");
    requests.back().required = true;
    requests.back().style.only_empty_is_missing |= conf.exact_labels();
  }
  return requests;
}

}  // namespace lamina

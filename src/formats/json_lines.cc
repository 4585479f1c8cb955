// A JSON object on each line, or one array of objects. Each key is a column, and the keys of an
// inner object are the columns "outer.inner".
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/ascii.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "table/cells.h"
#include "table/table_decoder.h"

namespace lamina {
namespace {

// Python writes NaN and Infinity, which JSON does not have. They become strings.
std::string WithNonFiniteQuoted(std::string_view json) {
  std::string quoted;
  bool in_string = false;
  while (!json.empty()) {
    size_t length = in_string && json[0] == '\\' ? 2 : 1;
    if (json[0] == '"') in_string = !in_string;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!in_string && json.starts_with(word)) length = word.size();
    }
    const std::string_view piece = json.substr(0, length);
    quoted += length > 2 ? fmt::format("\"{}\"", piece) : std::string(piece);
    json.remove_prefix(piece.size());
  }
  return quoted;
}

class JsonRows : public nlohmann::json::json_sax_t {
 public:
  JsonRows(const TableSource& source, CsvWriter& csv) : source_(source), csv_(csv) {}

  // Returns false if a column appeared after the header was written. The next call knows them all.
  bool Write() {
    csv_.Clear();
    header_width_ = 0;
    rows_ = 0;
    std::string_view text = source_.text;
    if (text.starts_with("\uFEFF")) text.remove_prefix(3);
    in_array_ = Trimmed(text).starts_with('[');
    for (line_ = 1; !text.empty(); ++line_) {
      const size_t end = in_array_ ? text.size() : std::min(text.find('\n'), text.size() - 1) + 1;
      ParseLine(Trimmed(text.substr(0, end)));
      text.remove_prefix(end);
    }
    if (header_width_ == 0 && names_.empty()) Fail("it holds no rows");
    if (rows_ == 1 && keyed_by_index_) FailLayout();
    return header_width_ == names_.size();
  }

  bool null() override { return Set(Cell::kText, ""); }
  bool boolean(bool truth) override { return Set(truth ? Cell::kTrue : Cell::kFalse, ""); }
  bool number_integer(int64_t number) override { return Set(Cell::kText, fmt::to_string(number)); }
  bool number_unsigned(uint64_t number) override {
    return Set(Cell::kText, fmt::to_string(number));
  }
  // The text keeps the digits of a long id. The parser has given it the locale's decimal mark.
  bool number_float(double, const std::string& text) override {
    std::string number = text;
    std::ranges::replace(number, ',', '.');
    return Set(Cell::kNumber, number);
  }
  bool string(std::string& text) override { return Set(Cell::kText, text); }
  bool binary(binary_t&) override { return false; }

  bool start_object(size_t) override {
    constexpr size_t kDeepest = 64;
    if (lists_ > 0) return true;
    if (prefixes_.size() == kDeepest)
      Fail("line {}: its objects nest over {} deep", line_, kDeepest);
    if (!prefixes_.empty()) name_ += '.';
    prefixes_.push_back(name_.size());
    return true;
  }
  bool key(std::string& key) override {
    if (lists_ > 0) return true;
    name_.replace(prefixes_.back(), std::string::npos, key);
    if (prefixes_.size() == 1 || key.empty() || !std::ranges::all_of(key, IsDigit))
      keyed_by_index_ = keyed_by_index_ && prefixes_.size() == 1;
    return true;
  }
  bool end_object() override {
    if (lists_ > 0) return true;
    prefixes_.pop_back();
    if (prefixes_.empty()) name_.clear();
    if (prefixes_.empty() && in_array_) WriteRow();
    return true;
  }
  bool start_array(size_t) override {
    if (prefixes_.empty()) {
      if (!in_array_ || ++outer_arrays_ > 1) FailLayout();
      return true;
    }
    if (lists_ == 0) {
      const bool keyed = keyed_by_index_;
      null();
      keyed_by_index_ = keyed;
      if (!std::exchange(cells_[columns_[name_]].had_list, true))
        Warn("{}: column {} holds lists, which are left out", source_.path, Shown(name_));
    }
    ++lists_;
    return true;
  }
  bool end_array() override {
    if (lists_ > 0) --lists_;
    return true;
  }
  bool parse_error(size_t, const std::string&, const nlohmann::json::exception& error) override {
    constexpr size_t kLongest = 160;
    const std::string_view text = error.what();
    const size_t start = text.find(in_array_ ? "parse error" : "syntax error");
    error_ = text.substr(start == std::string_view::npos ? 0 : start, kLongest);
    error_.resize(std::min(error_.find("; last read"), error_.size()));
    return false;
  }

 private:
  struct Cell {
    enum Kind { kText, kNumber, kTrue, kFalse } kind = kText;
    std::string text;
    bool had_list = false;  // In any row.
  };

  [[noreturn]] void FailLayout() const {
    Fail(
        "{}it is JSON, but not with an object for each row; save it as JSON Lines, as "
        "to_json(orient=\"records\", lines=True) does in pandas",
        line_ > 1 && rows_ > 1 ? fmt::format("line {}: ", line_) : "");
  }

  void ParseLine(std::string_view line) {
    if (line.empty()) return csv_.AddBlankLine();
    if (line == "{" && rows_ == 0) FailLayout();
    if (Parse(line) || Parse(WithNonFiniteQuoted(line))) return in_array_ ? void() : WriteRow();
    if (in_array_) Fail("it is not valid JSON: {}", error_);
    if (!source_.skips_bad_rows) {
      Fail(
          "line {} is not valid JSON: {}. Mend it, or go on without by --skip-bad-rows (in a job, "
          "skip_bad_rows: true)",
          line_, error_);
    }
    Warn("{}:{}: it is not valid JSON, and is left out", source_.path, line_);
    csv_.AddBlankLine();
  }

  bool Parse(std::string_view json) {
    if (in_array_) {
      csv_.Clear();
      header_width_ = 0;
    }
    ClearRow();
    prefixes_.clear();
    name_.clear();
    lists_ = outer_arrays_ = 0;
    return nlohmann::json::sax_parse(json.begin(), json.end(), this);
  }

  bool Set(Cell::Kind kind, const std::string& text) {
    if (lists_ > 0) return true;
    if (prefixes_.empty()) FailLayout();
    if (prefixes_.size() == 1) keyed_by_index_ = false;
    const auto [column, fresh] = columns_.try_emplace(name_, names_.size());
    if (fresh) {
      csv_.RequireRoom(name_bytes_ += std::ssize(name_));
      if (names_.size() == kMostKeys) Fail("it has over {} keys", FormatCount(kMostKeys));
      names_.push_back(name_);
      cells_.emplace_back();
    }
    cells_[column->second].kind = kind;
    cells_[column->second].text = text;
    return true;
  }

  void ClearRow() {
    for (Cell& cell : cells_) {
      cell.kind = Cell::kText;
      cell.text.clear();
    }
  }

  void WriteRow() {
    if (header_width_ == 0) {
      for (const std::string& name : names_) csv_.Add(name);
      csv_.EndRow();
      header_width_ = names_.size();
    }
    for (const Cell& cell : cells_) {
      if (cell.kind == Cell::kTrue || cell.kind == Cell::kFalse) {
        csv_.AddBoolean(cell.kind == Cell::kTrue);
      } else {
        cell.kind == Cell::kNumber ? csv_.AddNumber(cell.text) : csv_.Add(cell.text);
      }
    }
    csv_.EndRow();
    ClearRow();
    ++rows_;
  }

  static constexpr size_t kMostKeys = 100'000;

  const TableSource& source_;
  CsvWriter& csv_;
  std::vector<std::string> names_;
  std::map<std::string, size_t> columns_;
  int64_t name_bytes_ = 0;
  std::vector<Cell> cells_;
  size_t header_width_ = 0;
  int64_t line_ = 0;
  int64_t rows_ = 0;
  bool in_array_ = false;
  bool keyed_by_index_ = true;    // So far it is only lists, or {"column": {"0": ..., "1": ...}}.
  std::string name_;              // Of the value that comes next.
  std::vector<size_t> prefixes_;  // The length of each open object's part of `name_`.
  int64_t lists_ = 0;             // Those that are open, within a row.
  int64_t outer_arrays_ = 0;
  std::string error_;
};

class JsonLinesDecoder : public TableDecoder {
 public:
  void Decode(const TableSource& source, CsvWriter& csv) override {
    JsonRows rows(source, csv);
    if (!rows.Write()) rows.Write();
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<JsonLinesDecoder>("JSON Lines"); }

}  // namespace lamina

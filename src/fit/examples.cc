#include "fit/examples.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/log_redirect.h"
#include "data/image/listing.h"
#include "table/labels.h"
#include "table/table.h"

namespace lamina::fit {
namespace {

std::string CsvLine(std::string_view first, std::string_view second) {
  const auto quoted = [](std::string_view cell) {
    std::string text = "\"";
    for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
    return text + '"';
  };
  return quoted(first) + ',' + quoted(second) + '\n';
}

// The columns that have another part to play, or none.
std::set<int> ColumnsSetAside(const Table& table, const TableProto& conf) {
  std::set<int> columns{table.Require(conf.target(), "the target")};
  for (const std::string& name : conf.drop())
    columns.insert(table.Require(name, "a column to drop"));
  for (const std::string& name : {conf.split().by_time(), conf.split().by_group()}) {
    if (!name.empty()) columns.insert(table.Require(name, "the column to split by"));
  }
  return columns;
}

int LongestColumn(const Table& table, const std::set<int>& set_aside) {
  std::vector<size_t> bytes(table.names().size());
  CsvTokenizer tokenizer(table.layout().dialect);
  for (int64_t row = 0; row < table.size(); ++row) {
    const Cells cells = table.CellsOf(row, tokenizer);
    for (int c = 0; c < std::min(std::ssize(cells), std::ssize(bytes)); ++c)
      bytes[c] += set_aside.contains(c) ? 0 : cells[c].size();
  }
  const auto longest = std::ranges::max_element(bytes);
  if (*longest == 0) Fail("{}: it has no column of text beside the target", table.path());
  return static_cast<int>(longest - bytes.begin());
}

// LoadTable will say all that there is to say of the file.
Table ReadSilently(const std::string& path, const TableProto& conf) {
  const Silence silence;
  return {path, conf};
}

}  // namespace

Examples ReadExamples(const std::string& path, TableProto conf) {
  const Table table = ReadSilently(path, conf);
  const std::set<int> set_aside = ColumnsSetAside(table, conf);
  const int column = conf.column().empty() ? LongestColumn(table, set_aside)
                                           : table.Require(conf.column(0).name(), "the text");
  const std::string& name = table.names()[column];
  int unread = 0;
  for (int c = 0; c < std::ssize(table.names()); ++c) {
    if (c == column || set_aside.contains(c)) continue;
    conf.add_drop(table.names()[c]);
    ++unread;
  }
  if (conf.column().empty()) {
    if (unread > 0)
      Note(
          "the model reads only the column {}, whose texts are the longest; --column NAME=text "
          "chooses another",
          Shown(name));
    conf.add_column()->set_name(name);
    conf.mutable_column(0)->set_kind(TEXT);
  }
  conf.set_text_features(1);  // Without any, the table's reader leaves text out.
  Examples examples{conf, LoadTable(path, conf), name};
  CsvTokenizer tokenizer(table.layout().dialect);
  std::vector<int64_t> empty;
  for (int64_t row = 0; const int64_t line : examples.data->lines) {
    while (row < table.size() && table.LineOf(row) != line) ++row;
    if (row == table.size()) Fail("{}: it has changed while it was read", path);
    examples.cells.emplace_back(table.CellsOf(row++, tokenizer)[column]);
    if (Trimmed(examples.cells.back()).empty()) empty.push_back(line);
  }
  if (!empty.empty()) {
    Warn("{}: {} with no text will not be trained on: {}", table.path(),
         Plural(std::ssize(empty), "row"), ListOfLines(empty));
  }
  return examples;
}

void LeaveOutEmptyTexts(const Examples& examples, std::vector<int64_t>& rows) {
  std::erase_if(rows, [&](int64_t row) { return Trimmed(examples.cells[row]).empty(); });
  if (rows.empty())
    Fail("{}: too few of its rows have a text in the column {}", examples.data->path,
         Shown(examples.column));
}

void ListImages(const std::string& folder, const std::string& target,
                const std::filesystem::path& to) {
  std::string text = CsvLine("file", target);
  for (const ListedImage& image : ListFolder(folder, kLatestImageRules)) {
    if (image.label.empty()) Fail("{}: it is in no subfolder, so it has no class", image.path);
    text += CsvLine(image.path, image.label);
  }
  WriteFile(to, text);
}

std::vector<double> TruthsOf(const Examples& examples, const TableFindingsProto& found,
                             std::span<const int64_t> rows) {
  const TableLabels labels(*examples.data, found, examples.conf.exact_labels());
  std::vector<double> values;
  for (const int64_t row : rows) values.push_back(labels.ValueOf(0, row));
  return values;
}

void WriteExamples(const Examples& examples, const TableFindingsProto& found,
                   std::span<const int64_t> rows, const std::filesystem::path& to) {
  const FoundColumnProto& target = found.target();
  std::string text = CsvLine(examples.column, target.name());
  for (size_t i = 0; const double value : TruthsOf(examples, found, rows)) {
    text += CsvLine(examples.cells[rows[i++]], target.kind() == CATEGORY
                                                   ? target.category(static_cast<int>(value))
                                                   : fmt::to_string(value));
  }
  WriteFile(to, text);
}

}  // namespace lamina::fit

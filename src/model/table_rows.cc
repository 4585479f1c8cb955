#include "model/table_rows.h"

#include <bit>
#include <cmath>

#include "base/fail.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "runtime/dispatch.h"
#include "table/drift.h"
#include "table/encoder.h"
#include "table/labels.h"
#include "table/reading_rules.h"

namespace lamina {
namespace {

// `columns` are the model's, in order. `drift` may be null.
std::vector<Blob> PredictColumns(ModelRunner& model, std::vector<Column> columns,
                                 DriftCheck* drift) {
  const TableFindingsProto& found = model.table()->found();
  for (int c = 0; c < found.column_size(); ++c) columns[c].name = found.column(c).name();
  if (drift != nullptr) drift->Add(columns);
  return PredictEncoded(model, TableEncoder(found, columns, model.categories()),
                        std::ssize(columns[0].values), std::identity());
}

// In the training file's style, or else in the other.
std::optional<double> ParseAnyStyle(std::string_view cell, const FoundColumnProto& column,
                                    const TableFindingsProto& found) {
  const ColumnKind kind = column.kind();
  const TableFormatProto& trained = found.format();
  const CellStyle usual =
      AsTrained({.decimal = column.decimal_comma() ? ',' : '.',
                 .day_first = trained.has_day_first() ? trained.day_first() : cell.find('.') < 3,
                 .year_first = trained.year_first(),
                 .rules = found.rules()},
                column);
  CellStyle other = usual;
  other.decimal = usual.decimal == ',' ? '.' : ',';
  other.day_first = !usual.day_first;
  if (HasSpellings(kind)) return std::nullopt;
  const auto parse = kind == DATE ? ParseDate : ParseNumber;
  std::optional<double> value = parse(cell, usual);
  if (!value) value = parse(cell, other);
  if (value || (kind != BOOLEAN && !column.binary())) return value;
  return ParseBoolean(cell);
}

}  // namespace

std::vector<std::string> IdsOf(const Table& table, int column) {
  std::vector<std::string> ids;
  CsvTokenizer tokenizer(table.layout().dialect);
  for (int64_t row = 0; row < table.size(); ++row) {
    const Cells cells = table.CellsOf(row, tokenizer);
    ids.emplace_back(column < std::ssize(cells) ? cells[column] : "");
  }
  return ids;
}

// Such a row keeps its place, so that the output lines up with the input. With one column, it is
// only a missing value.
void WarnOfEmptyRow(const Table& table, const std::vector<Column>& columns) {
  for (int64_t row = 0; row < table.size() && columns.size() > 1; ++row) {
    const auto is_missing = [&](const Column& column) { return std::isnan(column.values[row]); };
    if (!std::ranges::all_of(columns, is_missing) || table.faults().contains(row)) continue;
    return Warn(
        "{}:{}: the row has no value that the model uses; it and any others like it are predicted "
        "all the same",
        table.path(), table.LineOf(row));
  }
}

std::vector<Blob> PredictEncoded(ModelRunner& model, const TableEncoder& encoder, int64_t rows,
                                 const std::function<int64_t(int64_t)>& row) {
  constexpr int64_t kFeaturesAtOnce = 1 << 20;
  const int64_t most =
      std::clamp<int64_t>(std::bit_floor<uint64_t>(kFeaturesAtOnce / encoder.width()), 1, 4096);
  const Blob batch({std::min(rows, most), encoder.width()}, model.dtype());
  std::vector<Blob> all = model.AllocateOutputs(rows);
  for (int64_t first = 0; first < rows; first += most) {
    const int64_t count = std::min(most, rows - first);
    DispatchFullPrecision(batch.dtype(), [&]<class T>() {
      ParallelFor(count, encoder.width(), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          encoder.Encode(row(first + i), batch.data<T>() + i * encoder.width());
      });
    });
    model.RunInto({batch.Rows(0, count)}, all, first);
  }
  return all;
}

void PredictTable(ModelRunner& model, const std::string& path, const TableProto& extra,
                  const std::vector<std::string>& id_columns, const PredictionSink& sink) {
  constexpr int64_t kBlockBytes = 4 << 20;
  TableProto conf = *model.table();
  conf.clear_format();  // Which was of another file.
  conf.MergeFrom(extra);
  Table table(path, conf, kBlockBytes, true);
  if (table.layout().title_lines > 0)
    Note("{}: {} skipped at the top (see --skip-lines)", table.path(),
         Plural(table.layout().title_lines, "line"));
  const std::vector<ColumnRequest> requests =
      MatchColumns(table, conf, Profile(table, conf), false);
  std::vector<int> id_indices;
  for (const std::string& name : id_columns) id_indices.push_back(table.Require(name, "--id"));
  DriftCheck drift(conf.found());
  const MissingCodes codes(conf);
  for (bool more = true; more; more = table.ReadMore()) {
    std::vector<Column> columns = ReadColumns(table, requests, codes);
    table.ReportFaults(conf.skip_bad_rows(), "left without a prediction");
    WarnOfEmptyRow(table, columns);
    const std::vector<Blob> predictions = PredictColumns(model, std::move(columns), &drift);
    for (const auto& [row, why] : table.faults()) BlankRow(predictions, row);
    IdColumns ids;
    for (const int index : id_indices) ids.push_back(IdsOf(table, index));
    sink(predictions, ids);
  }
  drift.Report(table.path());
}

std::vector<Blob> PredictNumbers(ModelRunner& model, const Blob& given, const std::string& path) {
  const TableFindingsProto& found = model.table()->found();
  const std::vector<std::string> names = NamesWithoutTargets(found);
  const bool has_all = given.shape().rank() > 0 && given.shape()[-1] == std::ssize(names);
  const Blob rows = AsRows(given, {has_all ? std::ssize(names) : found.column_size()});
  const std::vector<double> numbers = rows.ToVector<double>();
  const MissingCodes codes(*model.table());
  std::vector<Column> columns;
  for (const FoundColumnProto& own : found.column()) {
    if (HasSpellings(own.kind()) || own.kind() == DATE)
      Fail("the model's column {} is not of numbers, so it takes a table and not an array",
           Shown(own.name()));
    const size_t first =
        has_all ? std::ranges::find(names, own.name()) - names.begin() : columns.size();
    Column& column = columns.emplace_back();
    for (size_t i = first; i < numbers.size(); i += rows.shape()[1])
      column.values.Mutable().push_back(codes.Has(numbers[i]) ? NAN : numbers[i]);
  }
  if (path.empty()) return PredictColumns(model, std::move(columns), nullptr);
  DriftCheck drift(found);
  std::vector<Blob> predictions = PredictColumns(model, std::move(columns), &drift);
  drift.Report(path);
  return predictions;
}

std::vector<Blob> PredictCells(ModelRunner& model, const std::vector<std::string>& names,
                               const std::vector<std::vector<std::string>>& rows) {
  if (model.table() == nullptr) Fail("the model was not trained on a table, and takes arrays");
  const TableFindingsProto& found = model.table()->found();
  const MissingCodes codes(*model.table());
  std::vector<Column> columns;
  for (const FoundColumnProto& own : found.column()) {
    auto named = std::ranges::find(names, own.name());
    if (named == names.end()) named = std::ranges::find(names, KeyOf(own.name()), KeyOf);
    if (named == names.end())
      Fail("the rows lack the column {}{}", Shown(own.name()), Suggest(own.name(), names));
    Column& column = columns.emplace_back();
    for (const std::vector<std::string>& row : rows) {
      const size_t number = column.values.size() + 1;
      if (row.size() != names.size())
        Fail("row {} has {}, and there are {}", number, Plural(std::ssize(row), "cell"),
             Plural(std::ssize(names), "name"));
      const std::string& cell = row[named - names.begin()];
      std::optional<double> value = ParseAnyStyle(cell, own, found);
      if (CountsAsMissing(cell, AsTrained({}, own)) || codes.Has(cell)) value = NAN;
      if (!value && HasSpellings(own.kind())) {
        value = static_cast<double>(column.spellings.size());
        column.spellings.push_back(cell);
      }
      if (!value || IsOutOfRange(*value, found.rules()))
        Fail("row {}: column {} is {}, which the model cannot read", number, Shown(own.name()),
             Shown(cell));
      column.values.Mutable().push_back(*value);
    }
  }
  return PredictColumns(model, std::move(columns), nullptr);
}

}  // namespace lamina

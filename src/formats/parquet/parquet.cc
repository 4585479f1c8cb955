// Parquet files, through Apache Arrow. The fields of a struct are the columns "outer.inner".
#include <arrow/array.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/extension_type.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/log.h"
#include "lamina/plugin.h"
#include "table/cells.h"
#include "table/table_decoder.h"

namespace lamina {
namespace {

using ArrowArray = std::shared_ptr<arrow::Array>;

void Require(const arrow::Status& status) {
  if (status.IsOutOfMemory())
    Fail("it unpacks to too much for its size, or for the free memory: {}", status.message());
  if (!status.ok())
    Fail("the Parquet file cannot be read, and may be damaged or cut short: {}", status.message());
}

template <class T>
T Checked(arrow::Result<T> result) {
  Require(result.status());
  return std::move(result).ValueUnsafe();
}

// "2020-01-31 00:00:00.000" as "2020-01-31", which is how the other formats have it.
std::string WithoutZeroTime(std::string_view time) {
  std::string text(time);
  if (const size_t point = text.find('.'); point != std::string::npos) {
    const size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
    if (text.find_first_not_of('0', point + 1) >= end) text.erase(point, end - point);
  }
  if (text.ends_with(" 00:00:00")) text.resize(text.find(' '));
  return text;
}

// Some rows of one column.
class ParquetColumn {
 public:
  ParquetColumn(std::string name, const ArrowArray& values, const std::string& path,
                arrow::compute::ExecContext* context)
      : name_(std::move(name)), type_(values->type_id()), values_(values) {
    if (type_ == arrow::Type::BOOL || type_ == arrow::Type::DOUBLE || type_ == arrow::Type::FLOAT ||
        type_ == arrow::Type::DURATION)
      return;
    const auto text =
        arrow::compute::Cast(*values, arrow::large_utf8(), arrow::compute::CastOptions(), context);
    if (text.status().IsOutOfMemory()) Require(text.status());
    values_ = text.ok() ? *text : nullptr;
    if (values_ == nullptr) {
      Warn("{}: column {} holds {}, which is left out", path, Shown(name_),
           values->type()->ToString());
    }
  }

  const std::string& name() const { return name_; }

  void Write(int64_t row, CsvWriter& csv) const {
    if (values_ == nullptr || values_->IsNull(row)) return csv.Add("");
    switch (type_) {
      case arrow::Type::BOOL:
        return csv.AddBoolean(As<arrow::BooleanArray>().Value(row));
      case arrow::Type::DOUBLE:
        return WriteNumber(As<arrow::DoubleArray>().Value(row), csv);
      case arrow::Type::FLOAT:
        return WriteNumber(As<arrow::FloatArray>().Value(row), csv);
      case arrow::Type::DURATION:
        return csv.Add(DurationText(static_cast<double>(As<arrow::DurationArray>().Value(row)) /
                                    TicksInASecond()));
      default:
        break;
    }
    const std::string_view text = As<arrow::LargeStringArray>().GetView(row);
    if (arrow::is_temporal(type_)) return csv.Add(WithoutZeroTime(text));
    arrow::is_decimal(type_) || arrow::is_floating(type_) ? csv.AddNumber(text) : csv.Add(text);
  }

 private:
  template <class Array>
  const Array& As() const {
    return static_cast<const Array&>(*values_);
  }

  // With the fewest digits that give the number back, as pandas writes it.
  static void WriteNumber(auto number, CsvWriter& csv) {
    csv.AddNumber(std::isnan(number) ? "" : fmt::to_string(number));
  }

  double TicksInASecond() const {
    switch (static_cast<const arrow::DurationType&>(*values_->type()).unit()) {
      case arrow::TimeUnit::MILLI:
        return 1e3;
      case arrow::TimeUnit::MICRO:
        return 1e6;
      case arrow::TimeUnit::NANO:
        return 1e9;
      default:
        return 1;
    }
  }

  std::string name_;
  arrow::Type::type type_;
  ArrowArray values_;  // As text, but for the types that Write names. Null if it has no such form.
};

// An index that has a name and even steps, such as years, which pandas stores only as those.
struct RangeIndex {
  std::string name;
  double next;
  double step;
};

class ParquetRows {
 public:
  ParquetRows(std::string path, CsvWriter& csv)
      : path_(std::move(path)), csv_(csv), pool_(arrow::system_memory_pool(), csv.limit()) {}

  void Write() {
    const std::unique_ptr<parquet::arrow::FileReader> file = Open();
    const auto batches = Checked(file->GetRecordBatchReader());
    FindIndex(*file->parquet_reader()->metadata());
    bool first = true;
    while (const std::shared_ptr<arrow::RecordBatch> batch = Checked(batches->Next()))
      Write(*batch, std::exchange(first, false));
  }

 private:
  std::unique_ptr<parquet::arrow::FileReader> Open() {
    constexpr int64_t kRowsAtOnce = 2048;
    parquet::ReaderProperties pages(&pool_);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties arrays;
    arrays.set_batch_size(kRowsAtOnce);
    arrays.set_pre_buffer(false);  // It would start threads, and hold the whole file.
    parquet::arrow::FileReaderBuilder builder;
    Require(builder.OpenFile(path_, false, pages));
    csv_.RequireRoom(builder.raw_reader()->metadata()->num_rows());
    return Checked(builder.memory_pool(&pool_)->properties(arrays)->Build());
  }

  // pandas stores its index after the columns, and writes it before them in the other formats.
  void FindIndex(const parquet::FileMetaData& about) {
    if (about.key_value_metadata() == nullptr) return;
    const auto pandas = nlohmann::json::parse(about.key_value_metadata()->Get("pandas").ValueOr(""),
                                              nullptr, false);
    if (!pandas.contains("index_columns")) return;
    for (const nlohmann::json& name : pandas["index_columns"]) {
      if (name.is_string()) index_.push_back(name.get<std::string>());
      const auto is = [&](const char* key, auto kind) {
        return name.contains(key) && (name[key].*kind)();
      };
      if (is("name", &nlohmann::json::is_string) && is("start", &nlohmann::json::is_number) &&
          is("step", &nlohmann::json::is_number))
        range_ = RangeIndex{name["name"].get<std::string>(), name["start"].get<double>(),
                            name["step"].get<double>()};
    }
  }

  void AddColumns(const std::string& name, const ArrowArray& values,
                  std::vector<ParquetColumn>& columns) {
    if (values->type_id() == arrow::Type::EXTENSION)
      return AddColumns(name, static_cast<arrow::ExtensionArray&>(*values).storage(), columns);
    if (values->type_id() == arrow::Type::DICTIONARY) {
      const auto& type = static_cast<const arrow::DictionaryType&>(*values->type()).value_type();
      return AddColumns(
          name,
          Checked(arrow::compute::Cast(*values, type, arrow::compute::CastOptions(), &context_)),
          columns);
    }
    if (values->type_id() != arrow::Type::STRUCT) {
      columns.emplace_back(name, values, path_, &context_);
      return;
    }
    const arrow::ArrayVector fields = Checked(static_cast<arrow::StructArray&>(*values).Flatten());
    for (int i = 0; i < std::ssize(fields); ++i)
      AddColumns(name + '.' + values->type()->field(i)->name(), fields[i], columns);
  }

  void Write(const arrow::RecordBatch& batch, bool with_header) {
    Require(batch.ValidateFull());
    std::vector<ParquetColumn> columns;
    for (int c = 0; c < batch.num_columns(); ++c)
      AddColumns(batch.column_name(c), batch.column(c), columns);
    std::ranges::stable_partition(columns, [&](const ParquetColumn& column) {
      return std::ranges::count(index_, column.name()) > 0;
    });
    if (with_header) {
      if (range_) csv_.Add(range_->name);
      for (const ParquetColumn& column : columns) csv_.Add(column.name());
      csv_.EndRow();
    }
    for (int64_t row = 0; row < batch.num_rows(); ++row) {
      if (range_)
        csv_.AddNumber(fmt::to_string(std::exchange(range_->next, range_->next + range_->step)));
      for (const ParquetColumn& column : columns) column.Write(row, csv_);
      csv_.EndRow();
    }
  }

  std::string path_;
  CsvWriter& csv_;
  arrow::CappedMemoryPool pool_;
  arrow::compute::ExecContext context_{&pool_};
  std::vector<std::string> index_;
  std::optional<RangeIndex> range_;
};

class ParquetDecoder : public TableDecoder {
 public:
  void Decode(const TableSource& source, CsvWriter& csv) override {
    try {
      ParquetRows(source.path, csv).Write();
    } catch (const parquet::ParquetException& error) {
      Require(arrow::Status::IOError(error.what()));
    }
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<ParquetDecoder>("Parquet"); }

}  // namespace lamina

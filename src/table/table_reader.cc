// kTableInput. A target that is a number is standardised, and scores and predictions undo that.
#include <fmt/ranges.h>

#include "base/fail.h"
#include "base/log.h"
#include "data/row_reader.h"
#include "job/net_spec.h"
#include "runtime/dispatch.h"
#include "table/encoder.h"
#include "table/findings.h"
#include "table/one_hot_target.h"
#include "table/pitfalls.h"
#include "table/split.h"
#include "table/target_statistics.h"

namespace lamina {
namespace {

class TableReader : public RowReader {
 public:
  void ReadRow(int64_t row, void* features, void* labels) const override {
    DispatchFullPrecision(spec_.features.dtype, [&]<class T>() {
      encoder_->Encode(rows_[row], static_cast<T*>(features));
      if (labels != nullptr) labels_->Encode<T>(rows_[row], labels);
    });
  }

  // So categories stay ids, and texts sparse, until a batch is made.
  bool PrefersStreaming() const override {
    constexpr int64_t kManyBytes = 32 << 20;
    constexpr int64_t kManyFeaturesACell = 32;
    return spec_.features.bytes() > kManyBytes &&
           encoder_->width() > kManyFeaturesACell * conf_.found().column_size();
  }

  std::optional<Blob> OnlyLabelsNeedChecking() const override {
    if (!labels_ || !labels_->are_class_numbers()) return Blob();
    Blob labels({std::ssize(rows_)}, DType::kInt32);
    std::ranges::transform(rows_, labels.data<int32_t>(), [&](int64_t row) {
      return static_cast<int32_t>(labels_->ValueOf(0, row));
    });
    return labels;
  }

  std::optional<ComparableRows> RowsBeforeEncoding() const override {
    return ComparableCells(*data_, rows_, conf_.found());
  }

  // Another layer inherits all the findings except those that apply only to this file.
  void AddFindings(LayerProto& layer) const override {
    if (layer.store_conf().class_name().empty())
      *layer.mutable_store_conf()->mutable_class_name() = conf_.found().target().category();
    if (layer.table_conf().has_found()) return;
    std::error_code ignored;
    const bool same_file = layer.store_conf().path() == path_ ||
                           std::filesystem::equivalent(layer.store_conf().path(), path_, ignored);
    const TableProto own = layer.table_conf();
    TableProto& joined = *layer.mutable_table_conf() = conf_;
    joined.clear_format();
    if (!same_file) joined.clear_split();
    if (!same_file && own.has_format()) *joined.mutable_format() = own.format();
    if (!same_file && own.has_split()) {
      *joined.mutable_split() = own.split();
      joined.mutable_found()->clear_rows();
    }
    if (own.has_skip_bad_rows()) joined.set_skip_bad_rows(own.skip_bad_rows());
    if (own.missing_size() > 0) *joined.mutable_missing() = own.missing();
  }

 private:
  DataSpec Describe(const LayerProto& layer, DType real) override {
    const StoreProto& store = layer.store_conf();
    if (!store.has_path()) Fail("it needs store_conf {{ path: \"...\" }}");
    if (store.has_label_path())
      Fail(
          "a table holds its own labels; name their column as table_conf's target, and leave "
          "label_path out");
    if (store.has_mean_value() || store.has_std_value())
      Fail("it scales each column by itself; leave mean_value and std_value out");
    path_ = store.path();
    conf_ = layer.table_conf();
    data_ = LoadTable(path_, conf_);
    const Phase phase = InNet(layer, Phase::kTrain)  ? Phase::kTrain
                        : InNet(layer, Phase::kTest) ? Phase::kTest
                                                     : Phase::kVal;
    rows_ = RowsFor(phase, *data_, conf_.split());
    const bool learns = !conf_.has_found();
    if (learns) Learn();
    std::call_once(*data_->reported, [&] { WarnOfPitfallsInNewTable(*data_, conf_.found()); });
    encoder_.emplace(conf_.found(), data_->features);
    const int64_t rows = std::ssize(rows_);
    DataSpec spec{{{rows, encoder_->width()}, real}};
    for (const TableOutputProto& output : conf_.output()) TargetOf(conf_.found(), output);
    if (data_->targets.empty()) return spec;
    spec.labels = labels_.emplace(*data_, conf_.found(), conf_.exact_labels()).SpecOf(rows, real);
    if (learns && !conf_.found().statistics().empty()) {
      const TargetSignal signal(*labels_, conf_.found(), rows_);
      encoder_->Use(FindOutOfFoldStatistics(*data_, *encoder_, signal, rows_));
    }
    return spec;
  }

  // A table's warnings are printed once, however many jobs share it.
  void Learn() {
    *conf_.mutable_found() = FindEncodings(*data_, rows_, conf_);
    std::call_once(*data_->reported, [&] {
      std::vector<std::string> dropped;
      for (const auto& [name, why] : DroppedColumns(*data_, conf_.found()))
        dropped.push_back(fmt::format("{} ({})", Shown(name), why));
      if (!dropped.empty()) {
        Note("{}: dropped {}; --column NAME=KIND overrides a guess", data_->path,
             fmt::join(dropped, ", "));
      }
      WarnOfOneHotTarget(*data_);
      WarnOfPitfalls(*data_, rows_, conf_);
    });
  }

  std::string path_;
  TableProto conf_;
  std::shared_ptr<const TableData> data_;
  std::vector<int64_t> rows_;
  std::optional<TableEncoder> encoder_;
  std::optional<TableLabels> labels_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<TableReader>(
      "kTableInput",
      {.summary = "A table of numbers, categories, dates and text, as people save it",
       .settings = {"store_conf", "table_conf"}});
}

}  // namespace lamina

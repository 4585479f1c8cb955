// kRecordInput: a kvfile of SINGA's.
#include "base/fail.h"
#include "base/text.h"
#include "data/row_reader.h"
#include "interop/singa/kv_file.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

class RecordReader : public RowReader {
 public:
  void ReadRow(int64_t row, void* features, void* labels) const override {
    const auto [values, label] = file_->Read(row);
    const auto& [shape, dtype] = spec_.features;
    if (values.size() != shape.row_size()) {
      Fail("{}: it has {}, and a row of {} has {}", file_->PlaceOf(row),
           Plural(values.size(), "value"), shape.Row().ToString(), FormatCount(shape.row_size()));
    }
    const Blob converted = values.dtype() == dtype ? values : values.As(dtype);
    Cpu().Copy(features, converted.raw(), converted.bytes());
    if (labels != nullptr) *static_cast<int32_t*>(labels) = label.value_or(0);
  }

 private:
  DataSpec Describe(const LayerProto& conf, DType real) override {
    const StoreProto& store = conf.store_conf();
    if (!store.has_path()) Fail("it needs store_conf {{ path: \"...\" }}");
    if (store.has_label_path()) Fail("records hold their own labels; leave label_path out");
    const Blob first = file_.emplace(store.path()).Read(0).values;
    const Shape row = store.shape().empty()
                          ? first.shape()
                          : Shape(std::vector<int64_t>(store.shape().begin(), store.shape().end()));
    // A record is too short to hold floats if it has under four bytes for each value.
    const bool bytes = first.dtype() == DType::kUInt8 && file_->longest_value() < 4 * first.size();
    DataSpec spec{{row.Batched(file_->size()), bytes ? DType::kUInt8 : real}};
    if (store.has_label()) spec.labels = {{file_->size()}, DType::kInt32};
    spec_ = spec;
    if (first.size() != row.size())
      ReadRow(0, nullptr, nullptr);  // This throws the error before any memory is allocated.
    return spec;
  }

  std::optional<KvFile> file_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<RecordReader>("kRecordInput",
                             {.summary = "Rows and labels from one of SINGA's kvfiles",
                              .settings = {"store_conf", "augment_conf"}});
}

}  // namespace lamina

#include "data/feed.h"

#include <cstring>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "core/finite.h"
#include "core/text.h"
#include "data/array_file.h"
#include "data/shuffle.h"

namespace lamina {
namespace {

class InMemory : public DataReader {
 public:
  explicit InMemory(Dataset data) : data_(std::move(data)) {}

  DataSpec Open(const LayerProto&, DType) override {
    DataSpec spec{data_.features.spec()};
    if (!data_.labels.empty()) spec.labels = data_.labels.spec();
    return spec;
  }
  Dataset Read() override { return {OnHost(data_.features), OnHost(data_.labels)}; }

 private:
  static Blob OnHost(const Blob& blob) { return &blob.device() == &Cpu() ? blob : blob.To(Cpu()); }

  Dataset data_;
};

Blob Conform(const Blob& blob, const BlobSpec& spec, const std::string& name) {
  if (blob.size() != spec.shape.size()) {
    Fail("{}: the reader announced {}, and gave {}", name, spec.shape.ToString(),
         blob.shape().ToString());
  }
  Blob result = (blob.dtype() == spec.dtype ? blob : blob.As(spec.dtype)).Reshaped(spec.shape);
  if (const std::optional<int64_t> index = FirstNonFinite(result)) {
    Fail("{}: {} holds {}, and training and testing need finite numbers", name,
         DescribeCell(spec.shape, *index),
         result.Reshaped({result.size()}).Rows(*index, 1).ToVector<double>()[0]);
  }
  return result;
}

// Returns the rows that are marked, and closes up the rest.
Blob Extract(Blob& blob, const std::vector<bool>& marked, int64_t count) {
  if (blob.empty()) return blob;
  if (blob.memory().use_count() > 1) blob = blob.To(Cpu());  // Others must not see the rows move.
  Blob taken(blob.shape().Row().Batched(count), blob.dtype());
  const int64_t row_bytes = blob.bytes() / blob.shape()[0];
  auto* from = static_cast<char*>(blob.raw());
  char* keep = from;
  auto* take = static_cast<char*>(taken.raw());
  for (const bool goes : marked) {
    char*& to = goes ? take : keep;
    std::memmove(to, from, row_bytes);
    to += row_bytes;
    from += row_bytes;
  }
  blob = blob.Rows(0, blob.shape()[0] - count);
  return taken;
}

}  // namespace

Feed::Feed(const LayerSpec& layer, DType real, std::unique_ptr<DataReader> reader)
    : place_(layer.place), reader_(std::move(reader)) {
  const StoreProto& store = layer.conf.store_conf();
  features_name_ = !reader_ && store.has_path() ? store.path() : "the features";
  labels_name_ = !reader_ && store.has_label_path() ? store.label_path() : "the labels";
  At(place_, [&] {
    if (!reader_) reader_ = Registry::Global().Create<DataReader>(layer.type);
    spec_ = reader_->Open(layer.conf, real);
    BlobSpec& features = spec_.features;
    if (features.shape.rank() == 0 || features.shape.size() == 0) {
      Fail("{}: there is no data: the shape is {}", features_name_, features.shape.ToString());
    }
    features.shape = At(features_name_, [&] {
                       return RowShape(store, features.shape);
                     }).Batched(features.shape[0]);
    if (features.dtype != DType::kUInt8) features.dtype = real;
    if (!spec_.labels) return;
    BlobSpec& labels = *spec_.labels;
    if (labels.shape.rank() == 0 || labels.shape[0] != rows() || labels.shape.size() == 0) {
      Fail("there are {} in {}, and the shape of {} is {}; each row needs a label",
           Plural(rows(), "row"), features_name_, labels_name_, labels.shape.ToString());
    }
    labels.dtype = IsFloating(labels.dtype) ? real : DType::kInt32;
  });
}

void Feed::RequireClasses(int64_t classes, const std::string& by) {
  if (classes_ && *classes_ <= classes) return;
  classes_ = classes;
  classes_layer_ = by;
}

Dataset Feed::Load() const {
  return At(place_, [&] {
    Dataset data = reader_->Read();
    if (classes_) CheckLabels(data.labels);
    data.features = Conform(data.features, spec_.features, features_name_);
    data.labels = spec_.labels ? Conform(data.labels, *spec_.labels, labels_name_) : Blob();
    return data;
  });
}

void Feed::CheckLabels(const Blob& labels) const {
  const std::vector<int64_t> values = labels.ToVector<int64_t>();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (values[i] >= 0 && values[i] < *classes_) continue;
    Fail("{}: {} has the label {}, outside the range [0, {}]: layer \"{}\" gets {}, one a class",
         labels_name_, DescribeCell(labels.shape(), i), values[i], *classes_ - 1, classes_layer_,
         Plural(*classes_, "score"));
  }
}

std::unique_ptr<DataReader> MemoryReader(Dataset data) {
  return std::make_unique<InMemory>(std::move(data));
}

Shape RowShape(const StoreProto& store, const Shape& whole) {
  if (store.shape_size() == 0) return whole.rank() > 1 ? whole.Row() : Shape{1};
  Shape row(std::vector<int64_t>(store.shape().begin(), store.shape().end()));
  if (row.size() != whole.row_size()) {
    Fail("its shape is {}, so a row has {}, and the net takes rows of {}, which have {}",
         whole.ToString(), Plural(whole.row_size(), "value"), row.ToString(),
         FormatCount(row.size()));
  }
  return row;
}

int64_t BytesOf(const DataSpec& spec) {
  return spec.features.bytes() + (spec.labels ? spec.labels->bytes() : 0);
}

DataSpec WithRows(DataSpec spec, int64_t rows) {
  spec.features.shape = spec.features.shape.Row().Batched(rows);
  if (spec.labels) spec.labels->shape = spec.labels->shape.Row().Batched(rows);
  return spec;
}

Dataset HoldOut(Dataset& data, int64_t count, Random random) {
  const int64_t rows = data.features.shape()[0];
  const Permutation order(random, rows);
  std::vector<bool> held(rows);
  for (int64_t i = 0; i < count; ++i) held[order[i]] = true;
  return {Extract(data.features, held, count), Extract(data.labels, held, count)};
}

}  // namespace lamina

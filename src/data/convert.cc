#include "data/convert.h"

#include <deque>

#include "base/fail.h"
#include "data/feed.h"
#include "data/sniff.h"
#include "interop/singa/kv_file.h"
#include "runtime/shuffle.h"

namespace lamina {
namespace {

// One input, by rows if it can be read so.
struct Part {
  Feed feed;
  Dataset whole;

  Record Read(int64_t row) const {
    const Dataset one = feed.streams() ? AllocateRows(feed.spec(), 1) : RowsOf(whole, row, 1);
    if (feed.streams()) feed.ReadRows([row](int64_t) { return row; }, one);
    Record record{one.features.Reshaped(one.features.shape().Row())};
    if (!one.labels.empty()) record.label = *one.labels.data<int32_t>();
    return record;
  }
};

class Converter {
 public:
  explicit Converter(const Conversion& asked) : asked_(asked), shuffles_(asked.shuffle) {
    if (!asked.labels.empty() && asked.labels.size() != asked.inputs.size())
      Fail("each input needs its own --labels");
    found_.mutable_store_conf()->mutable_shape()->Add(asked.shape.begin(), asked.shape.end());
    for (size_t i = 0; i < asked.inputs.size(); ++i)
      Open(asked.inputs[i], asked.labels.empty() ? "" : asked.labels[i]);
  }

  Converted Run() const {
    const Shape shape = parts_[0].feed.spec().features.shape.Row();
    const Permutation order(Random(asked_.seed), rows_);
    std::vector<double> mean(asked_.mean.empty() ? 0 : shape.size());
    AtomicFile file(asked_.output);
    for (int64_t i = 0; i < rows_; ++i) {
      const Record record = Read(shuffles_ ? order[i] : i);
      file.Write(KvTuple(fmt::format("{:08}", i), record));
      if (mean.empty()) continue;
      const std::vector<double> values = record.values.ToVector<double>();
      for (size_t v = 0; v < mean.size(); ++v) mean[v] += values[v];
    }
    for (double& value : mean) value /= static_cast<double>(rows_);
    if (!mean.empty()) WriteFile(asked_.mean, KvTuple("mean", {Blob::From(shape, mean)}));
    file.Commit();
    const auto& names = found_.store_conf().class_name();
    return {rows_, shape.dims(), {names.begin(), names.end()}};
  }

 private:
  void Open(const std::string& path, const std::string& labels) {
    const bool images =
        SniffInput(path) == InputKind::kFolder || SniffInput(path) == InputKind::kText;
    shuffles_ = shuffles_ || images;
    LayerProto conf = found_;
    conf.set_type(images ? kImageFolderInput : kArrayInput);
    conf.mutable_store_conf()->set_path(path);
    if (!labels.empty()) conf.mutable_store_conf()->set_label_path(labels);
    Part& part = parts_.emplace_back(
        Part{Feed({conf, 0, LayerType_Name(conf.type()), Role::kInput, "convert"}, {}), {}});
    const std::optional<BlobSpec>& spec = part.feed.spec().labels;
    if (spec && (IsFloating(spec->dtype) || spec->shape.row_size() != 1))
      Fail("{}: a record's label is one whole number", labels);
    part.whole = part.feed.Load();
    rows_ += part.feed.rows();
    found_.set_type(conf.type());
    part.feed.Complete(found_);
  }

  Record Read(int64_t row) const {
    auto part = parts_.begin();
    for (; row >= part->feed.rows(); ++part) row -= part->feed.rows();
    return part->Read(row);
  }

  const Conversion& asked_;
  bool shuffles_;
  LayerProto found_;  // The first input's shape and classes, which hold for the rest.
  std::deque<Part> parts_;
  int64_t rows_ = 0;
};

}  // namespace

Converted ConvertToKvFile(const Conversion& conversion) { return Converter(conversion).Run(); }

}  // namespace lamina

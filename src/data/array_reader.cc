// kArrayInput: a file of features and, optionally, a file of labels; or CIFAR's files, which hold
// both.
#include <optional>

#include "base/fail.h"
#include "data/array_file.h"
#include "data/cifar.h"
#include "data/row_reader.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

class ArrayReader : public RowReader {
 public:
  Dataset Read() override {
    if (cifar_) return RowReader::Read();
    return {features_->Read(spec_.features.dtype),
            labels_ ? labels_->Read(spec_.labels->dtype) : Blob()};
  }

  void ReadRow(int64_t row, void* features, void* labels) const override {
    if (cifar_) {
      *static_cast<int32_t*>(labels) = cifar_->ReadRow(row, features);
      return;
    }
    features_->ReadRow(row, spec_.features.dtype, features);
    if (labels_) labels_->ReadRow(row, spec_.labels->dtype, labels);
  }

  std::optional<std::string> WhyNotByRows() const override {
    for (const auto* file : {&features_, &labels_}) {
      if (auto obstacle = *file ? (*file)->WhyNotByRows() : std::nullopt) return obstacle;
    }
    return std::nullopt;
  }

  // The other nets' files are transposed as this one was.
  void AddFindings(LayerProto& conf) const override {
    if (!transposed_ || conf.store_conf().shape_size() > 0) return;
    const Shape row = spec_.features.shape.Row();
    conf.mutable_store_conf()->mutable_shape()->Add(row.dims().begin(), row.dims().end());
  }

 private:
  DataSpec Describe(const LayerProto& conf, DType real) override {
    const StoreProto& store = conf.store_conf();
    if (!store.has_path()) Fail("it needs store_conf {{ path: \"...\" }}");
    if (CifarFiles::Matches(store.path())) {
      const Shape shape = cifar_.emplace(store.path()).shape();
      if (store.has_label_path()) Fail("CIFAR's files hold their own labels; leave label_path out");
      return {{shape, DType::kUInt8}, BlobSpec{{shape[0]}, DType::kInt32}};
    }
    ArrayFile& features = features_.emplace(store.path());
    transposed_ = features.ArrangeFor(conf);
    const bool integers = store.integers() && !features.holds_floats();
    DataSpec spec{{features.shape(), features.holds_bytes() ? DType::kUInt8
                                     : integers             ? DType::kInt32
                                                            : real}};
    if (store.has_label_path()) {
      ArrayFile& labels = labels_.emplace(store.label_path());
      // Labels with values for each pixel have their channels where the images have them.
      const Shape& shape = labels.shape();
      if (transposed_ && shape.rank() == 4 && shape[1] == features.shape()[2] &&
          shape[2] == features.shape()[3])
        labels.MoveChannelsFirst();
      spec.labels = {labels.shape(), labels.holds_floats() ? real : DType::kInt32};
    }
    return spec;
  }

  std::optional<ArrayFile> features_;
  std::optional<ArrayFile> labels_;
  std::optional<CifarFiles> cifar_;
  bool transposed_ = false;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ArrayReader>("kArrayInput",
                            {.summary = "Rows and labels from IDX, .npy, .npz or CIFAR's files",
                             .settings = {"store_conf", "augment_conf"}});
}

}  // namespace lamina

// kArrayInput: a file of features and, optionally, a file of labels.
#include <optional>

#include "core/fail.h"
#include "data/array_file.h"
#include "lamina/data_reader.h"
#include "lamina/job.pb.h"

namespace lamina {
namespace {

class ArrayReader : public DataReader {
 public:
  DataSpec Open(const LayerProto& conf, DType real) override {
    const StoreProto& store = conf.store_conf();
    if (!store.has_path()) Fail("it needs store_conf {{ path: \"...\" }}");
    const ArrayFile& features = features_.emplace(store.path());
    spec_ = {{features.shape(), features.holds_bytes() ? DType::kUInt8 : real}};
    if (store.has_label_path()) {
      const ArrayFile& labels = labels_.emplace(store.label_path());
      spec_.labels = {labels.shape(), labels.holds_floats() ? real : DType::kInt32};
    }
    return spec_;
  }

  Dataset Read() override {
    return {features_->Read(spec_.features.dtype),
            labels_ ? labels_->Read(spec_.labels->dtype) : Blob()};
  }

 private:
  std::optional<ArrayFile> features_;
  std::optional<ArrayFile> labels_;
  DataSpec spec_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ArrayReader>(
      "kArrayInput",
      {.summary = "Batches of rows and labels from IDX or .npy files, gzipped or not",
       .settings = {"store_conf"}});
}

}  // namespace lamina

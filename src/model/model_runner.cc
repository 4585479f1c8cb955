#include "model/model_runner.h"

#include "core/fail.h"
#include "core/text.h"

namespace lamina {
namespace {

Blob InType(const Blob& blob, DType dtype) { return blob.dtype() == dtype ? blob : blob.As(dtype); }

// All the predictors on a GPU share its one stream, and one of them may be capturing it.
std::mutex& GpuMutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace

Blob AsRows(const Blob& given, const Shape& row) {
  const Shape& shape = given.shape();
  if (shape.rank() > 0 && shape.row_size() == row.size()) {
    return given.Reshaped({shape[0], row.size()});
  }
  if (shape == row || shape == Shape{row.size()}) return given.Reshaped({1, row.size()});
  Fail("its shape is {}, and the model takes rows of {}, which have {}", shape.ToString(),
       row.ToString(), Plural(row.size(), "value"));
}

ModelRunner::ModelRunner(const std::filesystem::path& model, const PredictOptions& options)
    : ModelRunner(model, options, std::lock_guard(GpuMutex())) {}

ModelRunner::ModelRunner(const std::filesystem::path& model, const PredictOptions& options,
                         const std::lock_guard<std::mutex>&)
    : loaded_(model, options.device, options.overrides) {
  const NetSpec whole = SelectInferenceNet(loaded_.job());
  Prediction prediction = PredictionOf(whole, options.layer);
  kind_ = prediction.kind;
  const std::vector<const LayerSpec*> layers = prediction.net.Inputs();
  if (layers.size() == 1 && layers[0]->conf.table_conf().has_found())
    table_ = layers[0]->conf.table_conf();
  unscales_ = table_ && prediction.of_labels && kind_ == Prediction::Kind::kValues;
  const std::vector<DataSpec> inputs = prediction.Batches(loaded_.dtype());
  for (const DataSpec& input : inputs) rows_.push_back(input.features.shape.Row());
  net_ = &loaded_.ForPredicting(std::move(prediction.net), inputs, prediction.result);
  replayer_.emplace(net_->ops(), net_->device(), net_->plan().options.Enabled(kCapturePass));
  if (kind_ != Prediction::Kind::kValues && net_->result().shape().rank() == 2) NameClasses();
}

Blob ModelRunner::Run(const std::vector<Blob>& given) {
  if (given.size() != rows_.size()) {
    Fail("the model takes {}, and got {}", Plural(std::ssize(rows_), "input"), given.size());
  }
  std::vector<Blob> inputs;
  for (size_t i = 0; i < given.size(); ++i) {
    inputs.push_back(AsRows(given[i], rows_[i]));
    if (inputs[i].shape()[0] != inputs[0].shape()[0]) {
      Fail("input 1 has {}, and input {} has {}", Plural(inputs[0].shape()[0], "row"), i + 1,
           inputs[i].shape()[0]);
    }
  }
  const std::lock_guard lock(net_->device().kind() == DeviceKind::kCpu ? mutex_ : GpuMutex());
  const Batches batches{inputs[0].shape()[0], net_->batches().batch_size};
  const Blob result = net_->result();
  Blob predictions(result.shape().Row().Batched(batches.rows));
  for (int64_t b = 0; b < batches.per_epoch(); ++b) {
    const StepInfo batch = batches.At(b);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Blob part = InType(inputs[i].Rows(batch.position, batch.rows), loaded_.dtype());
      net_->inputs()[i].data.features.Rows(0, batch.rows).CopyFrom(part);
    }
    replayer_->Run(0, 1, [&](int64_t) { return StepRecord{{0, 0, 0, batch.rows}}; });
    predictions.Rows(batch.position, batch.rows)
        .CopyFrom(InType(result.Rows(0, batch.rows), DType::kFloat32));
  }
  if (unscales_) {
    const FoundColumnProto& target = table_->found().target();
    for (float& value : predictions.span<float>())
      value = static_cast<float>(value * target.std() + target.mean());
  }
  return predictions;
}

void ModelRunner::NameClasses() {
  const int64_t classes = net_->result().shape().row_size();
  for (const LayerProto& layer : loaded_.job().proto().neuralnet().layer()) {
    const auto& names = layer.store_conf().class_name();
    if (names.size() == classes) return class_names_.assign(names.begin(), names.end());
  }
  for (int64_t c = 0; c < classes; ++c) class_names_.push_back(std::to_string(c));
}

}  // namespace lamina

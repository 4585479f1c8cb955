#include "model/model_runner.h"

#include <bit>

#include "base/fail.h"
#include "base/text.h"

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
    : loaded_(model, options.device, options.overrides),
      prediction_(PredictionOf(SelectInferenceNet(loaded_.job()), options.layer)) {
  constexpr int64_t kEfficientBatch = 256;
  constexpr int64_t kSmallArena = 16 << 20;
  loaded_.Fold(prediction_.net);
  const std::vector<const LayerSpec*> layers = prediction_.net.Inputs();
  if (layers.size() == 1 && layers[0]->conf.table_conf().has_found())
    table_ = layers[0]->conf.table_conf();
  unscales_ = table_ && prediction_.of_labels && kind() == Prediction::Kind::kValues;
  const std::vector<DataSpec> inputs = prediction_.Batches(loaded_.dtype());
  for (const DataSpec& input : inputs) rows_.push_back(input.features.shape.Row());
  largest_batch_ = inputs[0].features.shape[0];
  first_ = &Add(largest_batch_).net;
  batch_is_fixed_ = std::ranges::any_of(plan().nodes, [](const Node& node) {
    return node.declared.Has(Trait::kChangesBatch) || node.declared.Has(Trait::kKeepsRowState);
  });
  if (!batch_is_fixed_ && plan().arena_bytes / largest_batch_ * kEfficientBatch < kSmallArena)
    largest_batch_ = std::max(largest_batch_, kEfficientBatch);
  if (kind() != Prediction::Kind::kValues && first_->result().shape().rank() == 2) NameClasses();
}

ModelRunner::Sized& ModelRunner::Add(int64_t batch) {
  for (LayerSpec& layer : prediction_.net.layers) {
    if (layer.role == Role::kInput)
      layer.conf.mutable_store_conf()->set_batchsize(0, static_cast<int32_t>(batch));
  }
  return nets_.try_emplace(batch, loaded_.ForPredicting(prediction_)).first->second;
}

ModelRunner::Sized& ModelRunner::NetFor(int64_t rows) {
  const auto rounded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)));
  const int64_t batch = batch_is_fixed_ ? largest_batch_ : std::min(rounded, largest_batch_);
  const auto found = nets_.find(batch);
  return found != nets_.end() ? found->second : Add(batch);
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
  const std::lock_guard lock(first_->device().kind() == DeviceKind::kCpu ? mutex_ : GpuMutex());
  const int64_t rows = inputs[0].shape()[0];
  Blob predictions(first_->result().shape().Row().Batched(rows));
  for (int64_t done = 0; done < rows;) {
    auto& [net, replayer] = NetFor(rows - done);
    const int64_t count = std::min(rows - done, net.batches().batch_size);
    for (size_t i = 0; i < inputs.size(); ++i) {
      net.inputs()[i].data.features.Rows(0, count).CopyFrom(
          InType(inputs[i].Rows(done, count), dtype()));
    }
    replayer.Run(0, 1, [&](int64_t) { return StepRecord{{0, 0, 0, count}}; });
    predictions.Rows(done, count).CopyFrom(InType(net.result().Rows(0, count), DType::kFloat32));
    done += count;
  }
  if (unscales_) {
    const FoundColumnProto& target = table_->found().target();
    for (float& value : predictions.span<float>())
      value = static_cast<float>(value * target.std() + target.mean());
  }
  return predictions;
}

void ModelRunner::NameClasses() {
  const int64_t classes = first_->result().shape().row_size();
  for (const LayerProto& layer : loaded_.job().proto().neuralnet().layer()) {
    const auto& names = layer.store_conf().class_name();
    if (names.size() == classes) return class_names_.assign(names.begin(), names.end());
  }
  for (int64_t c = 0; c < classes; ++c) class_names_.push_back(std::to_string(c));
}

}  // namespace lamina

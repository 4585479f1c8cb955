#include "model/model_runner.h"

#include <fmt/ranges.h>

#include <bit>
#include <cmath>

#include "base/console.h"
#include "base/fail.h"
#include "base/text.h"
#include "data/axis_order.h"
#include "data/integers.h"
#include "job/table_inputs.h"
#include "job/text_inputs.h"
#include "table/labels.h"

namespace lamina {
namespace {

Blob InType(const Blob& blob, DType dtype) { return blob.dtype() == dtype ? blob : blob.As(dtype); }

Job WithAllHeads(Job job) {
  if (const std::vector<std::string> heads = HeadsOf(job); heads.size() > 1)
    job.proto().mutable_neuralnet()->mutable_output()->Add(heads.begin(), heads.end());
  return job;
}

// No quantile may lie below the one before it.
void ToTargetUnits(const ModelRunner::Output& output, std::span<float> values) {
  const double least = output.meaning.has_least() ? output.meaning.least() : -HUGE_VAL;
  const size_t quantiles = std::max(output.meaning.quantile_size(), 1);
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i] * ScaleOf(*output.target) + OffsetOf(*output.target);
    values[i] = static_cast<float>(std::max(value, i % quantiles > 0 ? values[i - 1] : least));
  }
}

// All the predictors on a GPU share its one stream, and one of them may be capturing it.
std::mutex& GpuMutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace

void BlankRow(const std::vector<Blob>& outputs, int64_t row) {
  for (const Blob& output : outputs) std::ranges::fill(output.Rows(row, 1).span<float>(), NAN);
}

Blob AsRows(const Blob& given, const Shape& row) {
  const Shape& shape = given.shape();
  if (shape.rank() > 0 && shape.row_size() == row.size()) {
    return given.Reshaped({shape[0], row.size()});
  }
  if (shape == row || shape == Shape{row.size()}) return given.Reshaped({1, row.size()});
  Fail("its shape is {}, and the model takes rows of {}, which have {}", shape.ToString(),
       row.ToString(), Plural(row.size(), "value"));
}

ModelRunner::ModelRunner(ModelFile model, const PredictOptions& options, Heads heads)
    : ModelRunner(std::move(model), options, heads, std::lock_guard(GpuMutex())) {}

ModelRunner::ModelRunner(ModelFile model, const PredictOptions& options, Heads heads,
                         const std::lock_guard<std::mutex>&)
    : loaded_(std::move(model), options.device, options.overrides),
      prediction_(PredictionOf(heads == Heads::kAll ? WithAllHeads(loaded_.job()) : loaded_.job(),
                               options.layer)) {
  constexpr int64_t kEfficientBatch = 256;
  constexpr int64_t kSmallArena = 16 << 20;
  loaded_.Fold(prediction_);
  const std::vector<const LayerSpec*> layers = prediction_.net.Inputs();
  if (layers.size() == 1 && layers[0]->conf.table_conf().has_found()) {
    table_ = layers[0]->conf.table_conf();
    At(job().Where(""), [&] { CheckStatistics(table_->found()); });
    categories_ = IndexCategories(table_->found());
  }
  const std::vector<DataSpec> inputs = prediction_.Batches(loaded_.dtype());
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs_.push_back(
        {layers[i]->name(), inputs[i].features.shape.Row(), inputs[i].features.dtype});
  // The longest row may be far longer than any that comes, so its net is kept small.
  has_buckets_ =
      token_input() != nullptr && token_input()->text_conf().buckets() && inputs_[0].row.size() > 2;
  largest_batch_ = has_buckets_ ? 1 : inputs[0].features.shape[0];
  first_ = &NetOfSize(largest_batch_).net;
  id_check_.emplace(plan());
  batch_is_fixed_ = std::ranges::any_of(plan().nodes, [](const Node& node) {
    return node.declared.Has(Trait::kChangesBatch) || node.declared.Has(Trait::kKeepsRowState);
  });
  if (!batch_is_fixed_ && plan().arena_bytes / largest_batch_ * kEfficientBatch < kSmallArena)
    largest_batch_ = std::max(largest_batch_, kEfficientBatch);
  for (size_t i = 0; i < prediction_.outputs.size(); ++i) {
    Output& output =
        outputs_.emplace_back(Output{prediction_.outputs[i], first_->result(i).shape().Row()});
    output.suffix = '_' + output.name;
    if (table_) FindTarget(output);
    if (output.kind != Prediction::Kind::kValues && output.row.rank() == 1)
      output.class_names = ClassNames(output);
  }
  if (has_buckets_) FindOutputsWithSteps();
}

void ModelRunner::FindTarget(Output& output) const {
  const std::vector<const FoundColumnProto*> targets = TargetsOf(table_->found());
  const auto described = std::ranges::find(table_->output(), output.name, &TableOutputProto::layer);
  const bool values = output.kind == Prediction::Kind::kValues;
  if (described == table_->output().end()) {
    if (targets.size() != 1) return;
    const bool suits = values ? output.labels == inputs_[0].name && targets[0]->kind() == NUMBER
                              : output.kind != Prediction::Kind::kEachLabel &&
                                    output.row == Shape{targets[0]->category_size()};
    if (suits) output.target = targets[0];
    return;
  }
  output.meaning = *described;
  output.target = At(job().Where(""), [&] { return &TargetOf(table_->found(), *described); });
  output.suffix = targets.size() > 1 ? '_' + output.target->name() : "";
  const int64_t width =
      output.is_quantiles() ? described->quantile_size() : OutputsFor(*output.target);
  if (output.row.size() != width || values != output.is_regression()) {
    Fail("{}: by table_conf, layer \"{}\" gives {} of {}, and its output is {}", job().Where(""),
         output.name, Plural(width, output.is_regression() ? "value" : "class"),
         Shown(output.target->name()), output.row.ToString());
  }
}

std::vector<std::string> ModelRunner::input_names() const {
  std::vector<std::string> names;
  for (const Input& input : inputs_) names.push_back(input.name);
  return names;
}

const LayerProto* ModelRunner::token_input() const {
  const LayerProto& first = prediction_.net.Inputs()[0]->conf;
  return inputs_.size() == 1 && ReadsTokens(first) ? &first : nullptr;
}

std::mutex& ModelRunner::DeviceMutex() {
  return first_->device().kind() == DeviceKind::kCpu ? mutex_ : GpuMutex();
}

ModelRunner::Sized& ModelRunner::NetOfSize(int64_t batch, std::optional<int64_t> steps) {
  const std::pair size{batch, steps.value_or(inputs_[0].row.size())};
  if (const auto found = nets_.find(size); found != nets_.end()) return found->second;
  Prediction sized = prediction_;
  for (LayerSpec& layer : sized.net.layers) {
    if (layer.role != Role::kInput) continue;
    layer.conf.mutable_store_conf()->set_batchsize(0, static_cast<int32_t>(batch));
    if (!steps) continue;
    layer.conf.mutable_store_conf()->set_shape(0, *steps);
    layer.conf.mutable_text_conf()->clear_tokenizer_json();
  }
  return nets_.try_emplace(size, loaded_.ForPredicting(sized)).first->second;
}

ModelRunner::Sized& ModelRunner::NetFor(int64_t rows) {
  const auto rounded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)));
  return NetOfSize(batch_is_fixed_ ? largest_batch_ : std::min(rounded, largest_batch_));
}

std::vector<Blob> ModelRunner::AsInputRows(const std::vector<Blob>& given) const {
  if (given.size() != inputs_.size()) {
    Fail("the model takes {}, and got {}{}", Plural(std::ssize(inputs_), "input"), given.size(),
         inputs_.size() > 1 ? fmt::format("; they are: {}", fmt::join(input_names(), ", ")) : "");
  }
  std::vector<Blob> inputs;
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string name = fmt::format("input \"{}\"", inputs_[i].name);
    if (given[i].shape().rank() > 2)
      CheckAxisOrder(given[i].shape().Row(), first_->plan().spec.Inputs()[i]->conf, name);
    const auto as_rows = [&] { return AsRows(given[i], inputs_[i].row); };
    Blob& rows = inputs.emplace_back(given.size() > 1 ? At(name, as_rows) : as_rows());
    if (rows.shape()[0] != inputs[0].shape()[0]) {
      Fail("input 1 has {}, and input {} has {}", Plural(inputs[0].shape()[0], "row"), i + 1,
           rows.shape()[0]);
    }
    if (inputs_[i].dtype != DType::kInt32) continue;
    if (&rows.device() != &Cpu()) rows = rows.To(Cpu());
    RequireIntegers(rows, 0, name);
  }
  return inputs;
}

std::vector<Blob> ModelRunner::AllocateOutputs(int64_t rows) const {
  std::vector<Blob> outputs;
  for (const Output& output : outputs_) outputs.emplace_back(output.row.Batched(rows));
  return outputs;
}

std::vector<Blob> ModelRunner::RunAll(const std::vector<Blob>& given, int64_t first_row) {
  if (token_input() != nullptr && given.size() == 1) return RunTokens(given[0], first_row);
  const std::vector<Blob> inputs = AsInputRows(given);
  std::vector<Blob> outputs = AllocateOutputs(inputs[0].shape()[0]);
  RunInto(inputs, outputs, 0);
  // The layer itself gives NaN, but a ReLU or a maximum after it may hide that.
  for (const int64_t row : id_check_->BadRows(inputs, first_row)) BlankRow(outputs, row);
  return outputs;
}

void ModelRunner::RunInto(const std::vector<Blob>& inputs, const std::vector<Blob>& outputs,
                          int64_t first) {
  const std::lock_guard lock(DeviceMutex());
  const int64_t rows = inputs[0].shape()[0];
  for (int64_t done = 0; done < rows;) {
    auto& [net, replayer] = NetFor(rows - done);
    const int64_t count = std::min(rows - done, net.batches().batch_size);
    for (size_t i = 0; i < inputs.size(); ++i) {
      net.inputs()[i].data.features.Rows(0, count).CopyFrom(
          InType(inputs[i].Rows(done, count), inputs_[i].dtype));
    }
    replayer.Run(0, 1, [&](int64_t) { return StepRecord{{0, 0, 0, count}}; });
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Blob part = outputs[i].Rows(first + done, count);
      part.CopyFrom(InType(net.result(i).Rows(0, count), DType::kFloat32));
      if (outputs_[i].is_regression()) ToTargetUnits(outputs_[i], part.span<float>());
    }
    done += count;
    PollConsole();
  }
}

// A named array's classes have only its own names. Otherwise any input layer may give them.
std::vector<std::string> ModelRunner::ClassNames(const Output& output) const {
  if (output.meaning.has_layer())
    return {output.target->category().begin(), output.target->category().end()};
  const auto& layers = loaded_.job().proto().neuralnet().layer();
  const bool of_array = std::ranges::any_of(layers, [&](const LayerProto& layer) {
    return layer.name() == output.labels && layer.store_conf().has_array_of();
  });
  for (const LayerProto& layer : layers) {
    const auto& names = layer.store_conf().class_name();
    const bool applies =
        of_array ? layer.name() == output.labels : !layer.store_conf().has_array_of();
    if (applies && names.size() == output.row.size()) return {names.begin(), names.end()};
  }
  std::vector<std::string> numbers;
  for (int64_t c = 0; c < output.row.size(); ++c) numbers.push_back(std::to_string(c));
  return numbers;
}

}  // namespace lamina

#include "fit/fine_tuning_job.h"

#include <algorithm>

#include "base/align.h"
#include "job/parse.h"

namespace lamina::fit {
namespace {

namespace fs = std::filesystem;

LayerProto& NamedLayer(JobProto& job, std::string_view name) {
  return *std::ranges::find(*job.mutable_neuralnet()->mutable_layer(), name, &LayerProto::name);
}

void NameData(JobProto& job, const fs::path& folder, const Target& target,
              const FineTuningData& data) {
  LayerProto& input = NamedLayer(job, "data");
  input.mutable_store_conf()->set_path(data.train);
  *input.mutable_store_conf()->mutable_class_name() = target.found.category();
  if (input.has_text_conf()) {
    TextProto& text = *input.mutable_text_conf();
    text.set_tokenizer(folder / text.tokenizer());
    text.set_column(data.column);
    text.set_label_column(target.found.name());
  } else {
    input.mutable_image_conf()->set_numbered(false);
  }
  LayerProto validation = input;
  validation.set_include(0, kVal);
  validation.mutable_store_conf()->set_path(data.validation);
  if (!input.has_text_conf()) {
    // Images are not mirrored, since that could change their class.
    AugmentProto& augment = *input.mutable_augment_conf();
    augment.set_min_area(0.6);
    augment.set_brightness(0.2);
    augment.set_contrast(0.2);
  }
  auto& layers = *job.mutable_neuralnet()->mutable_layer();
  layers.Add(std::move(validation));
  std::rotate(layers.pointer_begin() + 1, layers.pointer_end() - 1, layers.pointer_end());
  job.clear_validation_split();
}

// A small table gets more epochs, since a new head needs some hundreds of steps.
void Schedule(JobProto& job, const Problem& problem, int64_t rows) {
  constexpr int64_t kMostEpochs = 20;
  const Effort effort = problem.request.effort;
  const int64_t fewest_epochs = effort == Effort::kQuick ? 1 : effort == Effort::kNormal ? 3 : 6;
  const int64_t per_epoch = CeilDiv(rows, NamedLayer(job, "data").store_conf().batchsize(0));
  const int64_t epochs =
      std::clamp(CeilDiv(80 * fewest_epochs, per_epoch), fewest_epochs, kMostEpochs);
  job.set_epochs(static_cast<int32_t>(epochs));
  job.mutable_updater()->mutable_learning_rate()->set_warmup_steps(epochs * per_epoch / 10);
  job.set_disp_freq(std::min<int64_t>(per_epoch, 50));

  const Metric metric = problem.targets[0].metric;
  std::string score(IsForClasses(metric) && metric != Metric::kLogLoss ? NameOf(metric) : "loss");
  std::ranges::replace(score, '-', '_');
  job.mutable_early_stopping()->set_metric(score);
  job.mutable_early_stopping()->set_patience(
      static_cast<int32_t>(std::max<int64_t>(epochs / 2, 2)));
}

// The model gives the target in its own units, so that it can be exported. Under Adam, these
// settings train it as if the target were standardised.
void SuitToNumbers(JobProto& job, const Target& target) {
  const double deviation = target.found.std();
  LayerProto& head = NamedLayer(job, "logits");
  for (ParamProto& param : *head.mutable_param()) {
    param.set_lr_scale(deviation);
    param.set_wd_scale(0);
  }
  InitProto& weight = *head.mutable_param(0)->mutable_init();
  weight.set_std(weight.std() * deviation);
  if (head.param_size() > 1) head.mutable_param(1)->mutable_init()->set_value(target.found.mean());
  LayerProto& loss = NamedLayer(job, "loss");
  if (target.metric == Metric::kMae) {
    loss.set_type(kMAELoss);
    loss.mutable_maeloss_conf()->set_scale(1 / deviation);
  } else {
    loss.mutable_mseloss_conf()->set_scale(1 / (deviation * deviation));
  }
}

}  // namespace

std::string FineTuningJobText(const fs::path& imported_job, const Problem& problem,
                              const FineTuningData& data) {
  const fs::path folder = imported_job.parent_path();
  const Target& target = problem.targets[0];
  JobProto job = Job::FromFile(imported_job).proto();
  job.set_name(problem.request.name);
  job.mutable_cluster()->set_workspace(problem.request.workspace);
  job.set_seed(problem.request.seed);
  job.set_checkpoint_path(0, folder / job.checkpoint_path(0));
  if (job.has_huggingface()) job.set_huggingface(folder / job.huggingface());
  NameData(job, folder, target, data);
  Schedule(job, problem, data.train_rows);
  if (!data.head.empty()) {
    job.add_checkpoint_path(data.head);
    // The head on frozen features is validated too, and is kept if fine-tuning does no better.
    job.set_validate_freq(
        CeilDiv(data.train_rows, NamedLayer(job, "data").store_conf().batchsize(0)));
  }
  if (!target.classifies()) SuitToNumbers(job, target);
  for (const double weight : target.class_weights)
    NamedLayer(job, "loss").mutable_softmaxloss_conf()->add_class_weight(weight);
  return PrintText(job, ListLayout::kOnOneLine);
}

}  // namespace lamina::fit

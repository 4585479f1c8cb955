#include "train/checkpoint.h"

#include <google/protobuf/util/message_differencer.h>

#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include <fmt/ranges.h>
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "job/ensemble.h"
#include "job/schema.h"
#include "model/load_weights.h"
#include "model/model_file.h"

namespace lamina {
namespace {

using Json = nlohmann::json;

constexpr const char* kStateKey = "lamina.resume";
constexpr std::string_view kBestPrefix = "lamina/best/";

Checkpoint Unpack(ModelFile& file) {
  if (file.notes.contains(kEnsembleKey))
    Fail("it is of an ensemble, and the job is one net; give the job its ensemble again");
  const Json state = Json::parse(file.notes[kStateKey], nullptr, false);
  if (!state.is_object()) Fail("it is a model, without what resuming needs");
  Checkpoint checkpoint{{file.step, {}}, {}, state.at("reported_step"), state.at("metric_lines")};
  checkpoint.data = state.value("data", Fingerprints());
  if (state.contains("best_step")) {
    checkpoint.best = {state.at("best_step").get<int64_t>(),
                       state.at("best_score"),
                       state.at("validations_since"),
                       {}};
  }
  for (auto& [name, blob] : file.tensors) {
    if (name.starts_with(kBestPrefix)) {
      checkpoint.best.params[name.substr(kBestPrefix.size())] = std::move(blob);
    } else {
      checkpoint.snapshot.tensors[name] = std::move(blob);
    }
  }
  return checkpoint;
}

// The parts of a job that decide what its next step does.
JobProto Essentials(const JobProto& job) {
  JobProto essentials;
  *essentials.mutable_neuralnet() = job.neuralnet();
  for (LayerProto& layer : *essentials.mutable_neuralnet()->mutable_layer()) {
    if (!layer.text_conf().has_tokenizer_json()) continue;
    // A difference is printed, and the text is megabytes long.
    TextProto& text = *layer.mutable_text_conf();
    text.set_tokenizer_json(fmt::format("hash {:016x}", StableHash(text.tokenizer_json())));
    text.clear_tokenizer();
  }
  *essentials.mutable_updater() = job.updater();
  if (job.has_ema()) *essentials.mutable_ema() = job.ema();
  essentials.set_seed(job.seed());
  essentials.set_split_seed(SplitSeed(job) == job.seed() ? 0 : job.split_seed());
  essentials.set_precision(job.precision());
  essentials.set_validation_split(job.validation_split());
  essentials.set_validation_folds(job.validation_folds());
  essentials.set_validation_fold(job.validation_fold());
  if (job.has_early_stopping()) *essentials.mutable_early_stopping() = job.early_stopping();
  if (job.updater().learning_rate().type() == kCosine) {
    essentials.set_train_steps(job.train_steps());
    essentials.set_epochs(job.epochs());
  }
  return essentials;
}

bool RedrawsValidation(const JobProto& then, const JobProto& now) {
  return now.validation_split() > 0 &&
         (SplitSeed(then) != SplitSeed(now) || then.validation_split() != now.validation_split() ||
          then.validation_folds() != now.validation_folds() ||
          then.validation_fold() != now.validation_fold());
}

// What decides the meaning of each param's optimizer state.
std::string RulesOf(const UpdaterProto& updater) {
  std::string text = TypeOf(updater);
  for (const UpdaterProto& group : updater.group()) {
    if (group.has_type() || group.has_user_type())
      text += fmt::format(" with {} for {}", TypeOf(group), fmt::join(group.param(), ", "));
  }
  return text;
}

// Returns whether the job's settings have changed.
bool CompareJobs(const JobProto& then, const PlannedJob& planned, const Checkpoint& checkpoint) {
  const NamedBlobs& tensors = checkpoint.snapshot.tensors;
  const Job now = planned.ModelJob();
  if (then.has_updater() && RulesOf(then.updater()) != RulesOf(now.proto().updater())) {
    Fail("it was trained by {}, and the job's updater is {}", RulesOf(then.updater()),
         RulesOf(now.proto().updater()));
  }
  if (now.proto().has_ema() && !then.has_ema())
    Fail("it has no average of its params, which the job's ema needs");
  const std::string& metric = now.proto().early_stopping().metric();
  if (checkpoint.best.step &&
      (now.proto().has_early_stopping() || now.proto().has_keep_checkpoints()) &&
      then.early_stopping().metric() != metric) {
    Fail("its best params are by {}, and the job keeps the best by {}",
         then.early_stopping().metric(), metric);
  }
  for (const Param& param : planned.params().params()) {
    const auto stored = tensors.find(param.name);
    if (stored == tensors.end() || stored->second.shape() == param.shape) continue;
    Fail("its tensor \"{}\" is {}, and the net's is {}", param.name,
         stored->second.shape().ToString(), param.shape.ToString());
  }
  if (const auto change = ChangeOfLabels(then, now.proto())) Fail("{}", *change);
  if (const auto lines = Differences(checkpoint.data, planned.fingerprints()); !lines.empty()) {
    Warn("the data differs from that of the run that wrote the checkpoint:\n{}",
         fmt::join(lines, "\n"));
  }
  if (RedrawsValidation(then, now.proto())) {
    Warn(
        "the validation rows are drawn anew, so the net has trained on some of them, and their "
        "scores will be too good");
  }
  if (!now.proto().checkpoint_path().empty() &&
      !std::ranges::equal(then.checkpoint_path(), now.proto().checkpoint_path())) {
    Warn("{}: checkpoint_path has no effect, since the run resumes from its own checkpoint",
         planned.job().Where("checkpoint_path[0]"));
  }
  std::string changes;
  {
    pb::util::MessageDifferencer differ;
    differ.ReportDifferencesToString(&changes);
    differ.set_message_field_comparison(pb::util::MessageDifferencer::EQUIVALENT);
    differ.Compare(Essentials(then), Essentials(now.proto()));
  }
  if (changes.empty()) return false;
  changes.pop_back();
  Warn("the job differs from the one that wrote the checkpoint:\n{}", changes);
  return true;
}

// A best score on other rows cannot be compared with those to come, and might never be beaten.
void ForgetBestOfOtherRows(const JobProto& then, const PlannedJob& planned,
                           Checkpoint& checkpoint) {
  const JobProto& now = planned.job().proto();
  const Phase source = now.validation_split() > 0 ? Phase::kTrain : Phase::kVal;
  Fingerprints validation = planned.fingerprints();
  std::erase_if(validation, [&](const auto& input) {
    return !input.first.ends_with(fmt::format(" of the {} net", NameOf(source)));
  });
  const bool same = then.validation_split() == now.validation_split() &&
                    then.validate_steps() == now.validate_steps() &&
                    !RedrawsValidation(then, now) &&
                    Differences(checkpoint.data, validation).empty();
  if (same || !checkpoint.best.step) return;
  Note("the validation rows have changed, so the best validation is counted afresh from here");
  checkpoint.best = {};
}

// Why no step follows the checkpoint, and what would bring more. Nothing if one does follow.
std::optional<std::string> WhyFinished(const PlannedJob& planned, const Checkpoint& checkpoint) {
  const JobProto& conf = planned.job().proto();
  const std::string step = FormatCount(checkpoint.snapshot.step);
  if (conf.has_early_stopping() && checkpoint.best.OutOfPatience(conf.early_stopping())) {
    return fmt::format(
        "it had stopped early at step {}; to go on, raise early_stopping.patience above {}, or "
        "clear early_stopping",
        step, checkpoint.best.validations_since);
  }
  if (checkpoint.snapshot.step < planned.total_steps()) return std::nullopt;
  return fmt::format("it has done all of its {} steps; to go on, raise {}", step,
                     conf.has_epochs() ? "epochs" : "train_steps");
}

std::string HowToStartFrom(const std::filesystem::path& weights) {
  return fmt::format(
      "To go on from its weights alone, start a new run with --set checkpoint_path={}",
      weights.string());
}

}  // namespace

Checkpoint ResumeFrom(ModelFile& file, const PlannedJob& planned, Worker& worker) {
  Checkpoint checkpoint = Unpack(file);
  const JobProto& then = file.job.proto();
  if (file.step > planned.total_steps())
    Fail("the job ends before it, at step {}", planned.total_steps());
  const JobProto& now = planned.job().proto();
  const bool changed = CompareJobs(then, planned, checkpoint) || then.epochs() != now.epochs() ||
                       then.train_steps() != now.train_steps();
  worker.Restore(checkpoint.snapshot.tensors);
  worker.set_first_step(then.step());
  if (file.step < planned.total_steps()) ForgetBestOfOtherRows(then, planned, checkpoint);
  // A scheduler may start a finished run again as it was, which is no mistake.
  if (const std::optional<std::string> why = WhyFinished(planned, checkpoint))
    LogLine(changed, "the resumed run trains nothing: " + *why);
  return checkpoint;
}

ModelFile AsFile(const Job& model_job, const Checkpoint& checkpoint) {
  ModelFile file{model_job, checkpoint.snapshot.step, checkpoint.snapshot.tensors};
  Json state{{"reported_step", checkpoint.reported_step},
             {"metric_lines", checkpoint.metric_lines},
             {"data", checkpoint.data}};
  if (const BestSoFar& best = checkpoint.best; best.step) {
    state["best_step"] = *best.step;
    state["best_score"] = best.score;
    state["validations_since"] = best.validations_since;
    for (const auto& [name, blob] : best.params)
      file.tensors[std::string(kBestPrefix) + name] = blob;
  }
  file.notes[kStateKey] = state.dump(-1, ' ', false, Json::error_handler_t::replace);
  return file;
}

void WriteCheckpoint(const std::filesystem::path& path, const Job& model_job,
                     const Checkpoint& checkpoint) {
  WriteModel(path, AsFile(model_job, checkpoint));
}

std::optional<FoundCheckpoint> NewestCheckpoint(const Workspace& workspace) {
  for (const std::filesystem::path& path : workspace.CheckpointsNewestFirst()) {
    try {
      FoundCheckpoint found{path, ReadModel(path)};
      Note("resuming from {}", path.string());
      return found;
    } catch (const NewerFormat&) {
      throw;
    } catch (const Error& error) {
      Warn("{}; trying the checkpoint before it", error.what());
    }
  }
  Note("{} has no whole checkpoint, so the run starts afresh", workspace.path().string());
  return std::nullopt;
}

std::optional<Checkpoint> ResumeNewest(const Workspace& workspace, const PlannedJob& planned,
                                       Worker& worker) {
  std::optional<FoundCheckpoint> found = NewestCheckpoint(workspace);
  if (!found) {
    if (std::filesystem::exists(workspace.model()) &&
        planned.job().proto().checkpoint_path().empty())
      Warn("a model cannot be resumed. {}", HowToStartFrom("MODEL"));
    return std::nullopt;
  }
  try {
    return At("cannot resume from " + found->path.string(),
              [&] { return ResumeFrom(found->file, planned, worker); });
  } catch (const RunError&) {
    throw;
  } catch (const Error& error) {
    Fail("{}\n  {}, and reset_mismatched=true if a shape or the classes have changed", error.what(),
         HowToStartFrom(found->path));
  }
}

}  // namespace lamina

#include "train/training_loop.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/console.h"
#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "model/input_statistics.h"
#include "model/load_weights.h"
#include "model/merge_lora.h"
#include "train/agreement.h"
#include "train/divergence.h"

namespace lamina {
namespace {

// The steps of one epoch, or of 10, 100 or more epochs if there would be too many reports.
int64_t UsualInterval(const PlannedJob& planned) {
  constexpr int64_t kMostReports = 500;
  int64_t steps = planned.train_net().batches().per_epoch();
  while (planned.total_steps() / steps > kMostReports) steps *= 10;
  return steps;
}

// In seconds. It is so long that copying the state to the host takes well under 1% of the time.
double SnapshotInterval(const Worker& worker) {
  constexpr double kBytesASecond = 5e6;
  double bytes = 0;
  for (const StateBuffer& buffer : worker.State())
    bytes += static_cast<double>(buffer.blob.bytes());
  return std::max(2.0, bytes / kBytesASecond);
}

}  // namespace

TrainingLoop::TrainingLoop(PlannedJob& planned, TrainingListeners listeners,
                           const std::atomic<bool>* stop)
    : planned_(planned),
      ranks_(planned.ranks()),
      conf_(planned.job().proto()),
      model_job_(planned.ModelJob()),
      stop_(stop),
      worker_(planned),
      reports_{conf_.has_disp_freq() ? conf_.disp_freq() : UsualInterval(planned),
               conf_.disp_after()},
      checkpoints_{conf_.checkpoint_freq(), conf_.checkpoint_after()},
      snapshot_interval_(SnapshotInterval(worker_)),
      listeners_(std::move(listeners)) {
  const int64_t usual = conf_.has_early_stopping() ? batches().per_epoch() : UsualInterval(planned);
  AddEvaluation(Phase::kVal, conf_.validate_steps(),
                conf_.has_validate_freq()
                    ? Cadence{conf_.validate_freq(), conf_.validate_after()}
                    : Cadence{usual, std::max(usual, conf_.validate_after())});
  AddEvaluation(Phase::kTest, conf_.test_steps(), {conf_.test_freq(), conf_.test_after()});

  const bool resumed = ranks_.leads() && SetFirstState();
  for (const auto& listener : listeners_) listener->OnStart(*this, resumed ? &last_good_ : nullptr);
  BroadcastCheckpoint(ranks_, last_good_, worker_);
  first_step_ = step_ = last_good_.snapshot.step;
  best_ = last_good_.best;
  reported_step_ = last_good_.reported_step;
  first_step_is_due_ = !ranks_.Any(resumed);
}

void TrainingLoop::AddEvaluation(Phase phase, int64_t most_batches, Cadence cadence) {
  const NeuralNet* net = planned_.net(phase);
  if (net != nullptr && (net->plan().num_metrics > 0 || net->plan().spec.Has(Role::kOutput))) {
    evaluations_.try_emplace(phase, *net, most_batches, ranks_, cadence);
  }
}

// Returns whether the state came from a checkpoint.
bool TrainingLoop::SetFirstState() {
  for (const auto& listener : listeners_) {
    if (std::optional<Checkpoint> resumed = listener->Resume(planned_, worker_)) {
      last_good_ = std::move(*resumed);
      if (worker_.first_step() != conf_.step()) model_job_.proto().set_step(worker_.first_step());
      return true;
    }
  }
  LoadWeights(planned_.job(), planned_.params());
  for (const Phase phase : kPhases) {
    if (const NeuralNet* net = planned_.net(phase)) LoadInputStatistics(*net, planned_.params());
  }
  last_good_.snapshot = worker_.Save(last_good_.reported_step = conf_.step());
  return false;
}

int64_t TrainingLoop::Step(int64_t count) {
  const int64_t begin = step_;
  if (std::exchange(last_good_is_stale_, false)) TakeSnapshot();
  if (std::exchange(first_step_is_due_, false)) DoWhatIsDue();
  FailRunOnError([&] {
    while (step_ - begin < count && !finished() && !StopAsked()) {
      Advance(count - (step_ - begin));
      Pause();
    }
  });
  return step_ - begin;
}

void TrainingLoop::Run() {
  if (has_model_) return;
  Step(std::numeric_limits<int64_t>::max());
  FailRunOnError([&] {
    TakeSnapshot();
    for (const auto& listener : listeners_) listener->OnLastCheckpoint(last_good_);
    ranks_.WaitForAll();
    if (finished()) Finish();
    for (const auto& listener : listeners_) listener->OnEnd(*this);
  });
}

Scores TrainingLoop::Evaluate(Phase phase) {
  const auto found = evaluations_.find(phase);
  if (found != evaluations_.end()) {
    Evaluation& own = found->second;
    Scores scores;
    WithModelParams([&] {
      scores = std::exchange(own.begun, false) ? own.evaluator.End()
                                               : own.evaluator.Run(own.cadence.TimesBefore(step_));
      const std::string& metric = conf_.early_stopping().metric();
      if (phase == Phase::kVal && IsWholeSetScore(metric) && !scores.values.contains(metric))
        AddWholeSetScores(scores);
    });
    return scores;
  }
  if (planned_.net(phase) != nullptr) {
    Fail("{}: the {} net has nothing to score; give it a loss or an accuracy layer",
         planned_.job().Where("neuralnet"), NameOf(phase));
  }
  Fail("{}: the job has no {} net; {}", planned_.job().Where("neuralnet"), NameOf(phase),
       HowToAddNet(phase));
}

const ParamAverage* TrainingLoop::AverageToUse() const {
  const std::optional<ParamAverage>& average = planned_.updater().average();
  return average && !holds_model_params_ && step_ > worker_.first_step() ? &*average : nullptr;
}

void TrainingLoop::WithModelParams(const std::function<void()>& work) {
  const ParamAverage* average = AverageToUse();
  if (average == nullptr) return work();
  const auto restore = [&] {
    holds_model_params_ = false;
    average->Restore();
  };
  average->PutInPlace();
  holds_model_params_ = true;
  try {
    work();
  } catch (...) {
    restore();
    throw;
  }
  restore();
}

NamedBlobs TrainingLoop::ModelParams() {
  Blob values;
  WithModelParams([&] { values = planned_.params().values().To(Cpu()); });
  return planned_.params().Named(values);
}

// Every rank runs the whole validation set again, and so all have the same scores.
void TrainingLoop::AddWholeSetScores(Scores& scores) const {
  const std::optional<ErrorAnalysis> analysis =
      AnalyseErrors(*planned_.net(Phase::kVal), evaluations_.at(Phase::kVal).evaluator.batches(),
                    model_job_.proto());
  if (analysis && analysis->classes) {
    const ClassScorecard& card = *analysis->classes;
    scores.values.insert({{"f1", card.f1}, {"balanced_accuracy", card.balanced_accuracy}});
    if (card.auc) scores.values.emplace("auc", card.auc->value);
    if (card.pr_auc) scores.values.emplace("pr_auc", *card.pr_auc);
  }
  if (const std::string& metric = conf_.early_stopping().metric();
      !scores.values.contains(metric)) {
    Fail("{}: validation has no {}, which needs rows of at least 2 classes, among at most 200",
         planned_.job().Where("early_stopping.metric"), metric);
  }
}

void TrainingLoop::NoteChangedParams() {
  for (auto& [phase, evaluation] : evaluations_) evaluation.scored_step.reset();
  last_good_is_stale_ = true;
}

const Checkpoint& TrainingLoop::TakeCheckpoint() {
  TakeSnapshot();
  return last_good_;
}

TrainResult TrainingLoop::result() const {
  TrainResult result;
  result.device = planned_.device().name();
  result.params = planned_.params().count();
  result.step = step_;
  result.best_step = best_step_;
  result.step_us =
      1e6 * training_seconds_ / static_cast<double>(std::max<int64_t>(step_ - first_step_, 1));
  result.scores = scores_;
  return result;
}

Scores TrainingLoop::TrainingScores() const {
  if (reported_step_ == step_)
    return scores_.contains(Phase::kTrain) ? scores_.at(Phase::kTrain) : Scores();
  return planned_.train_net().ReadScores(
      batches().RowsBefore(step_) - batches().RowsBefore(reported_step_), ranks_);
}

std::optional<ErrorAnalysis> TrainingLoop::AnalyseLastNet() const {
  if (evaluations_.empty()) return std::nullopt;
  const auto& [phase, evaluation] = *evaluations_.rbegin();
  return AnalyseErrors(*planned_.net(phase), evaluation.evaluator.batches(), model_job_.proto());
}

bool TrainingLoop::StopsEarly() const {
  return conf_.has_early_stopping() && best_.OutOfPatience(conf_.early_stopping());
}

// The loop pauses when something is due, and often enough to draw a progress bar and to see a
// signal. The host waits for the device only then.
int64_t TrainingLoop::StepsToPause() const {
  int64_t steps = std::min({steps_per_chunk_, planned_.total_steps() - step_,
                            reports_.StepsToNext(step_), checkpoints_.StepsToNext(step_)});
  for (const auto& [phase, evaluation] : evaluations_) {
    steps = std::min(steps, evaluation.cadence.StepsToNext(step_));
  }
  return steps;
}

Steps TrainingLoop::NextSteps(int64_t count) {
  for (const auto& listener : listeners_) listener->BeforeSteps(*this);
  return worker_.StepsOf(step_, step_ + count);
}

void TrainingLoop::CountSteps(int64_t count, double seconds,
                              std::optional<int64_t> first_bad_step) {
  constexpr double kSecondsPerChunk = 0.25;
  if (first_bad_step) ExplainBadStep(planned_, worker_, last_good_.snapshot, *first_bad_step);
  training_seconds_ += seconds;
  steps_per_chunk_ = 1 + static_cast<int64_t>(kSecondsPerChunk / std::max(seconds, 1e-6) *
                                              static_cast<double>(count));
  step_ += count;
  for (const auto& listener : listeners_) listener->AfterSteps(*this, step_ - count, seconds);
  PollConsole();
}

std::optional<Steps> TrainingLoop::BeginIfDue(Phase phase) {
  if (!evaluations_.contains(phase) || conf_.has_ema()) return std::nullopt;
  Evaluation& own = evaluations_.at(phase);
  // At the end every net is scored, but with early stopping on other params.
  own.begun = DueBeforeTheEnd(phase) || (finished() && !conf_.has_early_stopping());
  if (!own.begun) return std::nullopt;
  return own.evaluator.Begin(own.cadence.TimesBefore(step_));
}

void TrainingLoop::Pause() {
  DoWhatIsDue();
  if (ranks_.Any(since_snapshot_.seconds() > snapshot_interval_)) TakeSnapshot();
}

void TrainingLoop::Advance(int64_t most_steps) {
  const int64_t count = std::min(most_steps, StepsToPause());
  const Steps steps = NextSteps(count);
  const Stopwatch watch;
  const std::optional<int64_t> bad_step = TrainSteps(steps);
  CountSteps(count, ranks_.Max(std::max(watch.seconds(), 1e-6), Ranks::Timeout::kUsual), bad_step);
}

// Returns the first step that left a value that is not finite, on any rank.
std::optional<int64_t> TrainingLoop::TrainSteps(const Steps& steps) {
  const int64_t end = steps.end;
  int64_t first_bad = end;
  const auto train = [&] {
    RunSteps({&steps, 1});
    first_bad = planned_.updater().FirstBadStep().value_or(end);
  };
  // On a GPU the ranks wait for each other inside kernels, where only a timeout can see it.
  const bool timed = planned_.device().kind() == DeviceKind::kGpu;
  ranks_.Guard(train, timed ? std::optional(Ranks::Timeout::kUsual) : std::nullopt,
               [&] { AnnounceFailure(""); });
  first_bad =
      end - std::llround(ranks_.Max(static_cast<double>(end - first_bad), Ranks::Timeout::kUsual));
  return first_bad < end ? std::optional(first_bad) : std::nullopt;
}

void TrainingLoop::DoWhatIsDue() {
  if (reports_.Due(step_)) ReportTraining();
  for (auto& [phase, evaluation] : evaluations_) {
    if (DueBeforeTheEnd(phase)) Record(phase);
  }
  const bool wanted = std::ranges::any_of(listeners_, &TrainingListener::WantsCheckpoint);
  if (!ranks_.Any(wanted) && !checkpoints_.Due(step_)) return;
  worker_.AllReduceMetrics();
  const Checkpoint checkpoint = CheckpointWithoutTensors();
  for (const auto& listener : listeners_) listener->OnCheckpointDue(checkpoint);
  ranks_.WaitForAll();  // Rank 0 may have had to wait until the previous checkpoint was written.
}

// With early stopping, the test at the last step waits for the best params.
bool TrainingLoop::DueBeforeTheEnd(Phase phase) const {
  const bool waits = phase == Phase::kTest && conf_.has_early_stopping() && finished();
  return evaluations_.at(phase).cadence.Due(step_) && !waits;
}

void TrainingLoop::ReportTraining() {
  if (reported_step_ == step_) return;
  Report(Phase::kTrain, scores_[Phase::kTrain] = TrainingScores());
  planned_.train_net().metrics().Zero();
  reported_step_ = step_;
}

// Runs the net unless it has already scored the params of that step.
const Scores& TrainingLoop::ScoreOnce(Phase phase, int64_t params_step) {
  Evaluation& evaluation = evaluations_.at(phase);
  Scores& scores = scores_[phase];
  if (std::exchange(evaluation.scored_step, params_step) == params_step) return scores;
  scores = Evaluate(phase);
  for (const auto& [name, value] : scores.values) {
    if (!std::isfinite(value)) ExplainBadScores(planned_, phase, evaluation.evaluator, params_step);
  }
  return scores;
}

void TrainingLoop::Record(Phase phase) {
  const Scores& scores = ScoreOnce(phase, step_);
  Report(phase, scores);
  const bool keeps_best = conf_.has_early_stopping() || conf_.has_keep_checkpoints();
  if (phase == Phase::kVal && keeps_best &&
      scores.values.contains(conf_.early_stopping().metric())) {
    WithModelParams(
        [&] { best_.Consider(conf_.early_stopping(), step_, scores, planned_.params()); });
  }
}

void TrainingLoop::Report(Phase phase, const Scores& scores) {
  if (!ranks_.leads()) return;
  for (const auto& listener : listeners_) listener->OnScores(phase, step_, scores);
}

Checkpoint TrainingLoop::CheckpointWithoutTensors() const {
  Checkpoint checkpoint{{step_, {}}, best_, reported_step_, 0, planned_.fingerprints()};
  for (const auto& listener : listeners_) listener->AddTo(checkpoint);
  return checkpoint;
}

void TrainingLoop::TakeSnapshot() {
  worker_.AllReduceMetrics();
  last_good_ = {};  // Frees the old one first.
  Checkpoint fresh = CheckpointWithoutTensors();
  fresh.snapshot = worker_.Save(step_);
  RequireFinite(planned_, fresh.snapshot);
  last_good_ = std::move(fresh);
  MendDrift(ranks_, last_good_.snapshot, worker_);
  since_snapshot_ = {};
}

// Does what happens only because the job ends here. It comes after the last checkpoint, so that a
// run that is resumed with more steps is the same as one that never stopped.
void TrainingLoop::Finish() {
  const bool tests = evaluations_.contains(Phase::kTest);
  const bool tested = tests && DueBeforeTheEnd(Phase::kTest);
  if (StopsEarly()) {
    Note("stopping early: the validation {} has not improved for {}",
         conf_.early_stopping().metric(), Plural(best_.validations_since, "validation"));
  }
  ReportTraining();
  if (evaluations_.contains(Phase::kVal) && !DueBeforeTheEnd(Phase::kVal)) Record(Phase::kVal);
  for (const auto& listener : listeners_) listener->OnBest(best_);

  ModelFile model{model_job_, step_, last_good_.snapshot.tensors};
  std::erase_if(model.tensors,
                [](const auto& tensor) { return tensor.first.starts_with("lamina/"); });
  if (const ParamAverage* average = AverageToUse()) {
    average->PutInPlace();
    holds_model_params_ = true;
    model.tensors = ModelParams();
  }
  if (conf_.has_early_stopping() && best_.step) {
    model.step = *(best_step_ = best_.step);
    model.tensors = best_.params;
    FillParams(planned_.params(), model.tensors);
    for (auto& [phase, evaluation] : evaluations_) evaluation.begun = false;
    Note("keeping the params of step {}, whose validation was the best", FormatCount(model.step));
  }
  for (auto& [phase, evaluation] : evaluations_) ScoreOnce(phase, model.step);
  has_model_ = true;
  model = MergedIfAsked(std::move(model));
  for (const auto& listener : listeners_) listener->OnModel(model);
  if (tests && !tested) Report(Phase::kTest, scores_[Phase::kTest]);
}

// An error that comes once training has begun is no mistake in the job, so it becomes a RunError.
void TrainingLoop::FailRunOnError(const std::function<void()>& work) {
  std::string why;
  std::exception_ptr divergence;
  try {
    return work();
  } catch (const Diverged& error) {
    why = error.what();
    divergence = std::current_exception();
  } catch (const Error& error) {
    why = error.what();
  } catch (const std::bad_alloc&) {
    why = "out of memory";
  }
  AnnounceFailure(why);
  ranks_.Leave(why, 1);  // Before any destructor waits for a GPU that waits for another rank.
  if (divergence) std::rethrow_exception(divergence);
  throw RunError(why);
}

void TrainingLoop::AnnounceFailure(const std::string& why) {
  const Checkpoint* last_good = last_good_.snapshot.step > first_step_ ? &last_good_ : nullptr;
  for (const auto& listener : listeners_) {
    try {
      listener->OnFailure(*this, last_good);
    } catch (const std::exception& also) {
      if (also.what() != why) Warn("{}", also.what());
    }
  }
}

}  // namespace lamina

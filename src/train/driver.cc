#include "train/driver.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "interop/singa/resume.h"
#include "job/parse.h"
#include "model/input_statistics.h"
#include "model/load_weights.h"
#include "model/model_file.h"
#include "net/evaluator.h"
#include "report/progress.h"
#include "train/agreement.h"
#include "train/cadence.h"
#include "train/checkpoint.h"
#include "train/divergence.h"
#include "train/run_log.h"
#include "train/saver.h"

namespace lamina {
namespace {

// Each epoch, or for very many each tenth, each hundredth and so on.
int64_t UsualInterval(const PlannedJob& planned) {
  constexpr int64_t kMostReports = 500;
  int64_t steps = planned.train_net().batches().per_epoch();
  while (planned.total_steps() / steps > kMostReports) steps *= 10;
  return steps;
}

// In seconds: so long that copying the state to the host takes well under 1% of the time.
double SnapshotInterval(const Worker& worker) {
  constexpr double kBytesASecond = 5e6;
  double bytes = 0;
  for (const Blob& blob : worker.State()) bytes += static_cast<double>(blob.bytes());
  return std::max(2.0, bytes / kBytesASecond);
}

// One run, from the first step to the model file. Every rank runs it, and they agree on whatever
// depends on a clock or a signal. Only rank 0 has a workspace, a log and a saver.
class Driver {
 public:
  Driver(PlannedJob& planned, const Workspace* workspace, const TrainOptions& options)
      : planned_(planned),
        ranks_(planned.ranks()),
        conf_(planned.job().proto()),
        model_job_(planned.ModelJob()),
        workspace_(workspace),
        options_(options),
        worker_(planned),
        progress_(planned.train_net().batches(), planned.total_steps()),
        reports_{conf_.has_disp_freq() ? conf_.disp_freq() : UsualInterval(planned),
                 conf_.disp_after()},
        checkpoints_{conf_.checkpoint_freq(), conf_.checkpoint_after()} {
    const int64_t usual =
        conf_.has_early_stopping() ? batches().per_epoch() : UsualInterval(planned);
    AddEvaluation(Phase::kVal, conf_.validate_steps(),
                  conf_.has_validate_freq()
                      ? Cadence{conf_.validate_freq(), conf_.validate_after()}
                      : Cadence{usual, std::max(usual, conf_.validate_after())});
    AddEvaluation(Phase::kTest, conf_.test_steps(), {conf_.test_freq(), conf_.test_after()});
  }

  TrainResult Run(const std::string& job_text) {
    Start(job_text);
    first_step_ = step_;
    try {
      while (!Finished() && !StopAsked()) {
        if (log_ && log_->PageIsDue()) log_->WritePage({Result(), RunLog::kTraining});
        Advance();
        DoWhatIsDue();
        if (ranks_.Any(since_snapshot_.seconds() > snapshot_interval_)) TakeSnapshot();
      }
      TakeSnapshot();
      if (saver_) saver_->Write(last_good_);
      ranks_.WaitForAll();
      if (Finished()) Finish();
    } catch (const Error& error) {
      GiveUp(error.what());
    } catch (const std::bad_alloc&) {
      GiveUp("out of memory");
    }
    ShowStatus("");
    if (log_)
      log_->WritePage({Result(), Finished() ? "Finished" : "Stopped",
                       Finished() ? AnalyseLast() : std::nullopt});
    return Result();
  }

 private:
  struct Evaluation {
    Evaluation(const NeuralNet& net, int64_t most_batches, Ranks& ranks, Cadence when)
        : evaluator(net, most_batches, ranks), cadence(when) {}

    Evaluator evaluator;
    Cadence cadence;
    std::optional<int64_t> scored_step;  // Whose params the result's scores are for.
  };

  const Batches& batches() const { return planned_.train_net().batches(); }
  bool StopAsked() const { return ranks_.Any(options_.stop != nullptr && *options_.stop); }
  bool StopsEarly() const {
    return conf_.has_early_stopping() && best_.OutOfPatience(conf_.early_stopping());
  }
  bool Finished() const { return step_ >= planned_.total_steps() || StopsEarly(); }

  const TrainResult& Result() {
    if (workspace_ != nullptr) result_.workspace = workspace_->path();
    result_.device = planned_.device().name();
    result_.params = planned_.params().count();
    result_.step = step_;
    result_.step_us =
        1e6 * training_seconds_ / static_cast<double>(std::max<int64_t>(step_ - first_step_, 1));
    return result_;
  }

  // The test net, or else the validation net.
  std::optional<ErrorAnalysis> AnalyseLast() const {
    if (evaluations_.empty()) return std::nullopt;
    const auto& [phase, evaluation] = *evaluations_.rbegin();
    return AnalyseErrors(*planned_.net(phase), evaluation.evaluator.batches(), model_job_.proto());
  }

  void AddEvaluation(Phase phase, int64_t most_batches, Cadence cadence) {
    const NeuralNet* net = planned_.net(phase);
    if (net != nullptr && (net->plan().num_metrics > 0 || net->plan().spec.Has(Role::kOutput))) {
      evaluations_.try_emplace(phase, *net, most_batches, ranks_, cadence);
    }
  }

  void Start(const std::string& job_text) {
    const bool resumed = ranks_.leads() && OpenWorkspace(job_text);
    BroadcastCheckpoint(ranks_, last_good_, worker_);
    step_ = last_good_.snapshot.step;
    best_ = last_good_.best;
    reported_step_ = last_good_.reported_step;
    Note("training {} on {}: {}, {}, {}", conf_.has_name() ? conf_.name() : "the job",
         planned_.Hardware(), Plural(planned_.params().count(), "param"),
         Plural(batches().rows, "row"), Plural(planned_.total_steps(), "step"));
    if (!batches().split.whole()) Note("{}", DescribeShards(batches()));
    if (!ranks_.Any(resumed)) DoWhatIsDue();
  }

  // Finds the first state, and returns whether that is a checkpoint's. Nothing in the workspace
  // changes until all that can be refused has been read.
  bool OpenWorkspace(const std::string& job_text) {
    Job as_run = planned_.job();
    std::optional<Checkpoint> resumed;
    if (options_.resume) resumed = ResumeNewest(*workspace_, planned_, worker_);
    if (resumed) {
      last_good_ = std::move(*resumed);
      if (worker_.first_step() != conf_.step()) model_job_.proto().set_step(worker_.first_step());
    } else {
      planned_.params().Initialize();
      LoadWeights(planned_.job(), planned_.params());
      for (const Phase phase : kPhases) {
        if (const NeuralNet* net = planned_.net(phase))
          LoadInputStatistics(*net, planned_.params());
      }
      workspace_->SetAsideEarlierRun(as_run.proto());
      last_good_.snapshot = worker_.Save(last_good_.reported_step = conf_.step());
    }
    const std::string text = job_text.empty() ? PrintText(as_run.proto()) : job_text;
    workspace_->WriteJob(text);
    log_.emplace(planned_, *workspace_, last_good_.metric_lines, text);
    saver_.emplace(planned_, worker_, *workspace_, *log_, model_job_,
                   resumed ? std::optional(last_good_.snapshot.step) : std::nullopt);
    return resumed.has_value();
  }

  // Trains until something is due, or for long enough that the progress bar and signals need a
  // turn.
  void Advance() {
    constexpr double kSecondsBetweenLooks = 0.25;
    int64_t steps = std::min({steps_per_look_, planned_.total_steps() - step_,
                              reports_.StepsToNext(step_), checkpoints_.StepsToNext(step_)});
    for (const auto& [phase, evaluation] : evaluations_) {
      steps = std::min(steps, evaluation.cadence.StepsToNext(step_));
    }
    const Stopwatch watch;
    const std::optional<int64_t> bad_step = TrainSteps(steps);
    const double seconds = ranks_.Max(std::max(watch.seconds(), 1e-6), Ranks::Patience::kUsual);
    if (bad_step) ExplainBadStep(planned_, worker_, last_good_.snapshot, *bad_step);
    training_seconds_ += seconds;
    steps_per_look_ =
        1 + static_cast<int64_t>(kSecondsBetweenLooks / seconds * static_cast<double>(steps));
    step_ += steps;
    progress_.Advance(step_ - steps, step_, seconds);
    if (ranks_.Any(ranks_.leads() && progress_.WantsBar())) progress_.DrawBar(step_, TrainScores());
  }

  // Returns the first that left anything not finite, on any rank.
  std::optional<int64_t> TrainSteps(int64_t steps) {
    const int64_t end = step_ + steps;
    int64_t first_bad = end;
    const auto train = [&] {
      worker_.Train(step_, end);
      first_bad = planned_.updater().FirstBadStep().value_or(end);
    };
    // On a GPU the ranks wait for each other inside kernels, where only a clock can see it.
    const bool timed = planned_.device().kind() == DeviceKind::kGpu;
    ranks_.Guard(train, timed ? std::optional(Ranks::Patience::kUsual) : std::nullopt,
                 [&] { SaveWhatIsLeft(""); });
    first_bad = end - std::llround(ranks_.Max(static_cast<double>(end - first_bad),
                                              Ranks::Patience::kUsual));
    return first_bad < end ? std::optional(first_bad) : std::nullopt;
  }

  void DoWhatIsDue() {
    if (reports_.Due(step_)) ReportTraining();
    for (auto& [phase, evaluation] : evaluations_) {
      if (DueBeforeTheEnd(phase)) Record(phase);
    }
    if (!ranks_.Any(saver_ && saver_->TimeIsUp()) && !checkpoints_.Due(step_)) return;
    worker_.PoolMetrics();
    if (saver_) saver_->Start(Standing());
    ranks_.WaitForAll();  // It may have had to wait for the one before.
  }

  // With early stopping, the last step's test waits for the best params.
  bool DueBeforeTheEnd(Phase phase) const {
    const bool waits = phase == Phase::kTest && conf_.has_early_stopping() && Finished();
    return evaluations_.at(phase).cadence.Due(step_) && !waits;
  }

  Scores TrainScores() const {
    return planned_.train_net().ReadScores(
        batches().RowsBefore(step_) - batches().RowsBefore(reported_step_), ranks_);
  }

  void ReportTraining() {
    if (reported_step_ == step_) return;
    Report(Phase::kTrain, result_.scores[Phase::kTrain] = TrainScores());
    planned_.train_net().metrics().Zero();
    reported_step_ = step_;
  }

  const Scores& Evaluate(Phase phase, int64_t params_step) {
    Evaluation& evaluation = evaluations_.at(phase);
    Scores& scores = result_.scores[phase];
    if (std::exchange(evaluation.scored_step, params_step) == params_step) return scores;
    scores = evaluation.evaluator.Run(evaluation.cadence.TimesBefore(step_));
    for (const auto& [name, value] : scores.values) {
      if (!std::isfinite(value))
        ExplainBadScores(planned_, phase, evaluation.evaluator, params_step);
    }
    return scores;
  }

  void Record(Phase phase) {
    const Scores& scores = Evaluate(phase, step_);
    Report(phase, scores);
    const bool keeps_best = conf_.has_early_stopping() || conf_.has_keep_checkpoints();
    if (phase == Phase::kVal && keeps_best &&
        scores.values.contains(conf_.early_stopping().metric())) {
      best_.Consider(conf_.early_stopping(), step_, scores, planned_.params());
    }
  }

  void Report(Phase phase, const Scores& scores) {
    if (!log_) return;
    const bool trains = phase == Phase::kTrain;
    log_->Add(phase, step_, scores,
              trains ? std::optional(planned_.learning_rate().At(step_ - 1)) : std::nullopt);
    options_.report ? options_.report(phase, step_, scores)
                    : progress_.Report(phase, step_, scores);
  }

  // A checkpoint of this step, but for its tensors.
  Checkpoint Standing() const {
    return {
        {step_, {}}, best_, reported_step_, log_ ? log_->reports() : 0, planned_.fingerprints()};
  }

  void TakeSnapshot() {
    worker_.PoolMetrics();
    last_good_ = {};  // Frees the old one first.
    Checkpoint fresh = Standing();
    fresh.snapshot = worker_.Save(step_);
    RequireFinite(planned_, fresh.snapshot);
    last_good_ = std::move(fresh);
    MendDrift(ranks_, last_good_.snapshot, worker_);
    since_snapshot_ = {};
  }

  // A fault that comes once training has begun is no mistake in the job.
  [[noreturn]] void GiveUp(const std::string& why) {
    SaveWhatIsLeft(why);
    ranks_.Leave(why, 1);  // Before any destructor waits for a GPU that waits for another rank.
    throw RunError(why);
  }

  void SaveWhatIsLeft(const std::string& why) {
    if (!saver_) return;
    ShowStatus("");
    try {
      if (last_good_.snapshot.step > first_step_) saver_->Write(last_good_);
      log_->WritePage({Result(), "Failed"});
    } catch (const std::exception& also) {
      if (also.what() != why) Warn("{}", also.what());
    }
  }

  // What happens only because the run ends here. It comes after the last checkpoint, so a run that
  // is resumed with more steps is the same as one that never stopped.
  void Finish() {
    const bool tests = evaluations_.contains(Phase::kTest);
    const bool tested = tests && DueBeforeTheEnd(Phase::kTest);
    if (StopsEarly()) {
      Note("stopping early: the validation {} has not improved for {}",
           conf_.early_stopping().metric(), Plural(best_.validations_since, "validation"));
    }
    ReportTraining();
    if (evaluations_.contains(Phase::kVal) && !DueBeforeTheEnd(Phase::kVal)) Record(Phase::kVal);

    if (saver_) saver_->WriteBest(best_);

    ModelFile model{model_job_, step_, last_good_.snapshot.tensors};
    std::erase_if(model.tensors,
                  [](const auto& tensor) { return tensor.first.starts_with("lamina/"); });
    if (conf_.has_early_stopping() && best_.step) {
      model.step = *(result_.best_step = best_.step);
      model.tensors = best_.params;
      FillParams(planned_.params(), model.tensors);
      Note("keeping the params of step {}, whose validation was the best", FormatCount(model.step));
    }
    for (auto& [phase, evaluation] : evaluations_) Evaluate(phase, model.step);
    if (!ranks_.leads()) return;
    WriteModel(result_.model = workspace_->model(), model);
    if (tests && !tested) Report(Phase::kTest, result_.scores[Phase::kTest]);
    log_->Sync();
  }

  PlannedJob& planned_;
  Ranks& ranks_;
  const JobProto& conf_;
  Job model_job_;
  const Workspace* workspace_;
  const TrainOptions& options_;
  Worker worker_;
  Progress progress_;
  std::optional<RunLog> log_;
  std::optional<Saver> saver_;
  Cadence reports_;
  Cadence checkpoints_;
  std::map<Phase, Evaluation> evaluations_;

  int64_t first_step_ = 0;
  int64_t step_ = 0;
  int64_t reported_step_ = 0;
  BestSoFar best_;
  Checkpoint last_good_;  // A divergence is replayed from it, and a run that fails saves it.
  TrainResult result_;

  int64_t steps_per_look_ = 1;
  double training_seconds_ = 0;
  double snapshot_interval_ = SnapshotInterval(worker_);
  Stopwatch since_snapshot_;
};

}  // namespace

TrainResult Train(const Job& job, const TrainOptions& options) {
  return TrainFromText(job, "", options);
}

TrainResult TrainFromText(const Job& job, const std::string& job_text, const TrainOptions& options,
                          Ranks& ranks) {
  PlanRequest request{.device = options.device, .ranks = &ranks};
  for (const auto& [phase, data] : options.data) request.data[phase] = {data};
  TrainOptions own = options;
  Job started = options.resume ? ResumingSingasRun(job, Workspace::Locate(job), own.resume) : job;
  InheritVocabulary(started);
  InheritTableFindings(started);
  PlannedJob planned(started, request);
  const std::filesystem::path folder = ranks.leads() ? Workspace::Locate(planned.job()) : "";
  planned.ReadData();
  planned.Allocate();
  const auto workspace = ranks.leads() ? std::make_unique<Workspace>(folder) : nullptr;
  return Driver(planned, workspace.get(), own).Run(job_text);
}

}  // namespace lamina

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "base/stopwatch.h"
#include "net/evaluator.h"
#include "report/error_analysis.h"
#include "train/cadence.h"
#include "train/listener.h"

namespace lamina {

using TrainingListeners = std::vector<std::unique_ptr<TrainingListener>>;

// The steps of a job, with the reports, validations and early stopping that it schedules. Every
// rank runs the loop, and the ranks agree on whatever depends on a clock or a signal.
class TrainingLoop {
 public:
  // Sets the first params. The job must be allocated, and must outlive the loop. `stop` may be
  // null.
  TrainingLoop(PlannedJob& planned, TrainingListeners listeners, const std::atomic<bool>* stop);

  // Takes up to `count` steps, and returns how many it took.
  int64_t Step(int64_t count);
  // Takes the remaining steps. Unless it was stopped, it then makes the model and scores it.
  void Run();
  // On the CPU: the current params, or with `ema` their average.
  NamedBlobs ModelParams();
  // Scores those params, and records nothing. Throws Error if the job has no such net.
  Scores Evaluate(Phase phase);
  // Must be called when anything but the loop has changed the params or the worker.
  void NoteChangedParams();
  // Of the current step.
  const Checkpoint& TakeCheckpoint();

  // The parts of Step, for a MemberGroup, which runs the steps of several loops together. They come
  // in this order, after a Step(0).
  int64_t StepsToPause() const;
  Steps NextSteps(int64_t count);
  void CountSteps(int64_t count, double seconds, std::optional<int64_t> first_bad_step);
  std::optional<Steps> BeginIfDue(Phase phase);  // An evaluation, which Pause then reads.
  void Pause();

  const PlannedJob& planned() const { return planned_; }
  const Worker& worker() const { return worker_; }
  Worker& worker() { return worker_; }
  const Job& model_job() const { return model_job_; }
  int64_t step() const { return step_; }
  bool finished() const { return step_ >= planned_.total_steps() || StopsEarly(); }
  // As it stands now, and without paths.
  TrainResult result() const;
  // The means since the last report, or that report's if no step has followed it. All ranks must
  // call it together.
  Scores TrainingScores() const;
  // Of the test net, or else of the validation net.
  std::optional<ErrorAnalysis> AnalyseLastNet() const;

 private:
  struct Evaluation {
    Evaluation(const NeuralNet& net, int64_t most_batches, Ranks& ranks, Cadence when)
        : evaluator(net, most_batches, ranks), cadence(when) {}

    Evaluator evaluator;
    Cadence cadence;
    std::optional<int64_t> scored_step;  // The step whose params have their scores in scores_.
    bool begun = false;                  // Its steps have been handed out.
  };

  const Batches& batches() const { return planned_.train_net().batches(); }
  bool StopAsked() const { return ranks_.Any(stop_ != nullptr && *stop_); }
  bool StopsEarly() const;

  void AddEvaluation(Phase phase, int64_t most_batches, Cadence cadence);
  bool SetFirstState();
  // Null unless the model's params are an average, which is not in place.
  const ParamAverage* AverageToUse() const;
  void WithModelParams(const std::function<void()>& work);
  void Advance(int64_t most_steps);
  std::optional<int64_t> TrainSteps(const Steps& steps);
  void DoWhatIsDue();
  bool DueBeforeTheEnd(Phase phase) const;
  void ReportTraining();
  void AddWholeSetScores(Scores& scores) const;
  const Scores& ScoreOnce(Phase phase, int64_t params_step);
  void Record(Phase phase);
  void Report(Phase phase, const Scores& scores);
  Checkpoint CheckpointWithoutTensors() const;
  void TakeSnapshot();
  void Finish();
  void FailRunOnError(const std::function<void()>& work);
  void AnnounceFailure(const std::string& why);

  PlannedJob& planned_;
  Ranks& ranks_;
  const JobProto& conf_;
  Job model_job_;
  const std::atomic<bool>* stop_;
  Worker worker_;
  Cadence reports_;
  Cadence checkpoints_;
  std::map<Phase, Evaluation> evaluations_;

  int64_t first_step_ = 0;
  int64_t step_ = 0;
  int64_t reported_step_ = 0;
  bool first_step_is_due_ = false;  // What the job schedules before any update is still to do.
  bool has_model_ = false;
  bool holds_model_params_ = false;  // The average stands in place of the params.
  std::map<Phase, Scores> scores_;
  BestSoFar best_;
  std::optional<int64_t> best_step_;  // Set once the best params have been restored.
  Checkpoint last_good_;  // A divergence is replayed from it, and a run that fails saves it.
  bool last_good_is_stale_ = false;

  int64_t steps_per_chunk_ = 1;
  double training_seconds_ = 0;
  double snapshot_interval_;
  Stopwatch since_snapshot_;

  TrainingListeners listeners_;  // Last, because their threads may use the members above.
};

}  // namespace lamina

#include "sweep/trial_runner.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <memory>
#include <utility>

#include "base/log.h"
#include "lamina/trainer.h"
#include "train/divergence.h"
#include "train/trainer_setup.h"

namespace lamina::sweep {
namespace {

class TrialListener : public TrainingListener {
 public:
  TrialListener(const TrialRunner& runner, const Trial& trial, TrialRecord& record,
                std::atomic<bool>& pause)
      : runner_(runner), trial_(trial), record_(record), pause_(pause) {}

  std::optional<Checkpoint> Resume(const PlannedJob& planned, Worker& worker) override {
    if (!std::filesystem::exists(folder())) return std::nullopt;
    return ResumeNewest(Workspace(folder()), planned, worker);
  }

  void OnStart(const TrainingLoop& loop, const Checkpoint* resumed) override {
    loop_ = &loop;
    std::erase_if(record_.curve, [&](const MetricsLine& line) {
      return resumed == nullptr || line.step > resumed->snapshot.step;
    });
  }

  void AfterSteps(const TrainingLoop& loop, int64_t, double) override {
    runner_.show_progress(static_cast<double>(loop.step()) /
                          static_cast<double>(loop.planned().total_steps()));
    if (runner_.should_stop()) pause_ = true;
  }

  void OnScores(Phase phase, int64_t step, const Scores& scores) override {
    if (phase != Phase::kTest)
      record_.curve.push_back({std::string(NameOf(phase)), step, scores.values});
  }

  void OnLastCheckpoint(const Checkpoint& checkpoint) override {
    if (loop_->finished()) return;
    const Workspace workspace(folder());
    WriteCheckpoint(workspace.checkpoint(checkpoint.snapshot.step), loop_->model_job(), checkpoint);
    workspace.KeepCheckpoints(checkpoint.snapshot.step, 1);
  }

  void OnModel(const ModelFile& model) override {
    if (&trial_ == runner_.plan->TrialsOf(trial_.settings).data())
      WriteModel(runner_.journal.model(trial_), model);
  }

 private:
  std::filesystem::path folder() const { return runner_.journal.workspace(trial_); }

  const TrialRunner& runner_;
  const Trial& trial_;
  TrialRecord& record_;
  std::atomic<bool>& pause_;
  const TrainingLoop* loop_ = nullptr;
};

void TrainRound(Trainer& trainer, int64_t divisor, std::atomic<bool>& pause, TrialRecord& record) {
  const int64_t end = std::max<int64_t>(trainer.total_steps() / divisor, 1);
  trainer.Step(std::max<int64_t>(end - trainer.step(), 0));
  if (trainer.finished()) {
    TrainResult result = trainer.Run();
    record.step = result.step;
    record.validation[1] = result.scores[Phase::kVal].values;
    record.test = result.scores[Phase::kTest].values;
    return;
  }
  if (trainer.step() >= end) {
    const ScoreValues scores = trainer.Evaluate(Phase::kVal).values;
    if (!std::ranges::all_of(scores, [](const auto& each) { return std::isfinite(each.second); })) {
      record.divergence = fmt::format("a validation score is not finite at step {}", end);
      return;
    }
    record.step = trainer.step();
    record.validation[divisor] = scores;
    record.curve.push_back({std::string(NameOf(Phase::kVal)), record.step, scores});
  }
  pause = true;
  trainer.Run();  // Which now only writes the checkpoint.
}

}  // namespace

void TrialRunner::Run(const Trial& trial, int64_t divisor) const {
  TrialRecord record = journal.Read(trial);
  std::atomic<bool> pause = false;
  std::vector<std::string> warnings;
  const auto keep_warnings = [&](LogLevel level, const std::string& line) {
    if (level == LogLevel::kWarning) warnings.push_back(line);
  };
  TrainerSetup setup{.cache = data};
  setup.listeners.push_back(std::make_unique<TrialListener>(*this, trial, record, pause));
  try {
    Trainer trainer(plan->JobOf(trial),
                    {.device = plan->device(), .log = keep_warnings, .quiet = true, .stop = &pause},
                    std::move(setup));
    TrainRound(trainer, divisor, pause, record);
  } catch (const RunError& error) {
    const std::optional<std::string> where = WhereItDiverged(error);
    if (!where) throw;
    record.divergence = *where;
  }
  for (const std::string& line : warnings) Warn("{}", line);
  journal.Write(trial, record);
  std::error_code ignored;
  if (record.Completes(1)) std::filesystem::remove_all(journal.workspace(trial), ignored);
}

}  // namespace lamina::sweep

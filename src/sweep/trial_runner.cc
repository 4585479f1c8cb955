#include "sweep/trial_runner.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <utility>

#include "base/fail.h"
#include "base/log_redirect.h"
#include "train/member_group.h"

namespace lamina::sweep {
namespace {

class TrialListener : public TrainingListener {
 public:
  TrialListener(const TrialRunner& runner, const Trial& trial)
      : runner_(runner), trial_(trial), record_(runner.journal.Read(trial)) {}

  std::optional<Checkpoint> Resume(const PlannedJob& planned, Worker& worker) override {
    if (!std::filesystem::exists(folder())) return std::nullopt;
    return ResumeNewest(Workspace(folder()), planned, worker);
  }

  void OnStart(const TrainingLoop&, const Checkpoint* resumed) override {
    std::erase_if(record_.curve, [&](const MetricsLine& line) {
      return resumed == nullptr || line.step > resumed->snapshot.step;
    });
  }

  void OnScores(Phase phase, int64_t step, const Scores& scores) override {
    if (phase != Phase::kTest)
      record_.curve.push_back({std::string(NameOf(phase)), step, scores.values});
  }

  void OnModel(const ModelFile& model) override {
    if (&trial_ == &runner_.plan->FirstTrialOf(trial_.settings))
      WriteModel(runner_.journal.model(trial_), model);
  }

  // Scores the trial if it has come to the end of the round, and writes its record.
  void Conclude(MemberGroup& group, Member& member, int64_t divisor) {
    group.With(member, [&](TrainingLoop& loop) {
      if (loop.finished()) return Finish(loop);
      if (loop.step() >= member.last_step) ScoreRound(loop, divisor);
      if (!record_.diverged()) Save(loop);
    });
    if (member.divergence()) record_.divergence = *member.divergence();
    runner_.journal.Write(trial_, record_);
    std::error_code ignored;
    if (record_.Completes(1)) std::filesystem::remove_all(folder(), ignored);
    runner_.on_record();
  }

 private:
  std::filesystem::path folder() const { return runner_.journal.workspace(trial_); }

  void Finish(TrainingLoop& loop) {
    loop.Run();
    TrainResult result = loop.result();
    record_.step = result.step;
    record_.validation[1] = result.scores[Phase::kVal].values;
    record_.test = result.scores[Phase::kTest].values;
  }

  void ScoreRound(TrainingLoop& loop, int64_t divisor) {
    const Scores scores = loop.Evaluate(Phase::kVal);
    if (!std::ranges::all_of(scores.values,
                             [](const auto& each) { return std::isfinite(each.second); })) {
      record_.divergence = fmt::format("a validation score is not finite at step {}", loop.step());
      return;
    }
    record_.step = loop.step();
    record_.validation[divisor] = scores.values;
    OnScores(Phase::kVal, loop.step(), scores);
  }

  void Save(TrainingLoop& loop) const {
    const Workspace workspace(folder());
    WriteCheckpoint(workspace.checkpoint(loop.step()), loop.model_job(), loop.TakeCheckpoint());
    workspace.KeepCheckpoints(loop.step(), 1);
  }

  const TrialRunner& runner_;
  const Trial& trial_;
  TrialRecord record_;
};

double ShareDone(const MemberGroup& group) {
  double done = 0;
  for (const auto& member : group.members()) {
    const bool over = member->divergence() || member->loop().finished();
    done +=
        over ? 1
             : static_cast<double>(member->loop().step()) / static_cast<double>(member->last_step);
  }
  return done / static_cast<double>(group.members().size());
}

}  // namespace

size_t TrialRunner::RunWave(std::span<const Trial* const> trials, int64_t divisor) const {
  data->Trim();
  MemberGroup group({.device = plan->device(), .cache = data, .members = wave_size});
  std::map<Member*, TrialListener*> open;
  for (const Trial* trial : trials.first(std::min<size_t>(trials.size(), wave_size))) {
    const WarningsOnly quiet;
    std::unique_ptr<Member> member = group.Plan(plan->JobOf(*trial));
    if (!group.HasRoomFor(*member)) break;
    member->last_step = std::max<int64_t>(member->planned().total_steps() / divisor, 1);
    auto listener = std::make_unique<TrialListener>(*this, *trial);
    open[member.get()] = listener.get();
    TrainingListeners listeners;
    listeners.push_back(std::move(listener));
    group.Add(std::move(member), std::move(listeners));
    if (should_stop()) break;
  }
  const auto conclude = [&](Member& member) {
    if (const auto own = open.extract(&member)) own.mapped()->Conclude(group, member, divisor);
  };
  const auto after_steps = [&] {
    show_progress(group.members().size(), ShareDone(group));
    return !should_stop();
  };
  group.Train({after_steps, conclude});
  for (const auto& member : group.members()) conclude(*member);
  return group.members().size();
}

}  // namespace lamina::sweep

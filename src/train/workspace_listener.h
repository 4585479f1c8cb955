#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "train/listener.h"
#include "train/run_log.h"
#include "train/saver.h"
#include "train/workspace.h"

namespace lamina {

// Writes a run's workspace: its job, metrics, report, checkpoints and model. Only rank 0 has one.
class WorkspaceListener : public TrainingListener {
 public:
  // `job_text` becomes the workspace's job.conf. If it is empty, the job is printed there instead.
  WorkspaceListener(std::string job_text, bool resume);

  const std::filesystem::path& folder() const { return folder_; }
  const std::filesystem::path& model() const { return model_; }  // Empty until it is written.

  void OnPlanned(const PlannedJob& planned) override;
  std::optional<Checkpoint> Resume(const PlannedJob& planned, Worker& worker) override;
  void OnStart(const TrainingLoop& loop, const Checkpoint* resumed) override;
  void BeforeSteps(const TrainingLoop& loop) override;
  void OnScores(Phase phase, int64_t step, const Scores& scores) override;
  bool WantsCheckpoint() override { return saver_->TimeIsUp(); }
  void AddTo(Checkpoint& checkpoint) const override { checkpoint.metric_lines = log_->reports(); }
  void OnCheckpointDue(const Checkpoint& checkpoint) override { saver_->Start(checkpoint); }
  void OnLastCheckpoint(const Checkpoint& checkpoint) override { saver_->Write(checkpoint); }
  void OnBest(const BestSoFar& best) override { saver_->WriteBest(best); }
  void OnModel(const ModelFile& model) override;
  void OnEnd(const TrainingLoop& loop) override;
  void OnFailure(const TrainingLoop& loop, const Checkpoint* last_good) override;

 private:
  std::string job_text_;
  bool resume_;
  const PlannedJob* planned_ = nullptr;
  std::filesystem::path folder_;
  std::filesystem::path model_;
  std::optional<Workspace> workspace_;
  std::optional<RunLog> log_;
  std::optional<Saver> saver_;
};

}  // namespace lamina

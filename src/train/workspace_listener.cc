#include "train/workspace_listener.h"

#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "train/training_loop.h"

namespace lamina {

WorkspaceListener::WorkspaceListener(std::string job_text, bool resume)
    : job_text_(std::move(job_text)), resume_(resume) {}

// A workspace that cannot be written, or that is in use, is refused before the long work of reading
// the data.
void WorkspaceListener::OnPlanned(const PlannedJob& planned) {
  planned_ = &planned;
  folder_ = Workspace::Locate(planned.job());
  if (std::filesystem::exists(folder_ / "checkpoint")) workspace_.emplace(folder_);
}

std::optional<Checkpoint> WorkspaceListener::Resume(const PlannedJob& planned, Worker& worker) {
  if (!workspace_) workspace_.emplace(folder_);
  return resume_ ? ResumeNewest(*workspace_, planned, worker) : std::nullopt;
}

// An earlier run's files stay as they are until now, when all that can be refused has been read.
void WorkspaceListener::OnStart(const TrainingLoop& loop, const Checkpoint* resumed) {
  JobProto as_run = planned_->job().proto();
  if (resumed == nullptr) workspace_->ArchiveEarlierRun(as_run);
  const std::string text = job_text_.empty() ? workspace_->TextOf(as_run) : job_text_;
  workspace_->WriteJob(text);
  log_.emplace(*planned_, *workspace_, resumed != nullptr ? resumed->metric_lines : 0, text);
  saver_.emplace(*planned_, loop.worker(), *workspace_, *log_, loop.model_job(),
                 resumed != nullptr ? std::optional(resumed->snapshot.step) : std::nullopt);
}

void WorkspaceListener::BeforeSteps(const TrainingLoop& loop) {
  workspace_->RequireOwned();
  if (log_->PageIsDue()) log_->WritePage({loop.result(), RunLog::kTraining});
}

void WorkspaceListener::OnScores(Phase phase, int64_t step, const Scores& scores) {
  const bool trains = phase == Phase::kTrain;
  log_->Add(phase, step, scores,
            trains ? std::optional(planned_->learning_rate().At(step - 1)) : std::nullopt);
}

void WorkspaceListener::OnModel(const ModelFile& model) {
  WriteModel(workspace_->model(), model);
  model_ = workspace_->model();
}

void WorkspaceListener::OnEnd(const TrainingLoop& loop) {
  if (!loop.finished()) return log_->WritePage({loop.result(), "Stopped"});
  log_->Sync();
  // The model and its scores are written, so the run has succeeded whatever becomes of the
  // analysis.
  try {
    At("the report has no error analysis", [&] {
      log_->WritePage({loop.result(), "Finished", loop.AnalyseLastNet()});
    });
  } catch (const Error& error) {
    log_->WritePage({loop.result(), "Finished"});
    Warn("{}", error.what());
  }
}

void WorkspaceListener::OnFailure(const TrainingLoop& loop, const Checkpoint* last_good) {
  if (last_good != nullptr) saver_->Write(*last_good);
  log_->WritePage({loop.result(), "Failed"});
}

}  // namespace lamina

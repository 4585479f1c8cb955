#pragma once

#include <optional>

#include "lamina/trainer.h"
#include "report/progress.h"
#include "train/listener.h"

namespace lamina {

// Shows a run as the options ask: with lines in the log, a progress bar, and the report callback.
// Every rank must have one.
class ProgressListener : public TrainingListener {
 public:
  explicit ProgressListener(const TrainerOptions& options);

  void OnStart(const TrainingLoop& loop, const Checkpoint* resumed) override;
  void AfterSteps(const TrainingLoop& loop, int64_t begin, double seconds) override;
  void OnScores(Phase phase, int64_t step, const Scores& scores) override;
  void OnEnd(const TrainingLoop& loop) override;
  void OnFailure(const TrainingLoop& loop, const Checkpoint* last_good) override;

 private:
  std::function<void(Phase, int64_t, const Scores&)> report_;
  bool quiet_;
  bool draws_bar_;
  std::optional<Progress> progress_;  // Empty if it is quiet.
};

}  // namespace lamina

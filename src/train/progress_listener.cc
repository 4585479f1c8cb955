#include "train/progress_listener.h"

#include "base/log.h"
#include "base/text.h"
#include "train/training_loop.h"

namespace lamina {

ProgressListener::ProgressListener(const TrainerOptions& options)
    : report_(options.report), quiet_(options.quiet), draws_bar_(!options.quiet && !options.log) {}

void ProgressListener::OnStart(const TrainingLoop& loop, const Checkpoint*) {
  if (quiet_) return;
  const PlannedJob& planned = loop.planned();
  const JobProto& conf = planned.job().proto();
  const Batches& batches = planned.train_net().batches();
  progress_.emplace(batches, planned.total_steps());
  Note("training {} on {}: {}, {}, {}", conf.has_name() ? conf.name() : "the job",
       planned.Hardware(), Plural(planned.params().count(), "param"), Plural(batches.rows, "row"),
       Plural(planned.total_steps(), "step"));
  if (!batches.split.whole()) Note("{}", DescribeShards(batches));
}

void ProgressListener::AfterSteps(const TrainingLoop& loop, int64_t begin, double seconds) {
  if (!progress_) return;
  progress_->Advance(begin, loop.step(), seconds);
  Ranks& ranks = loop.planned().ranks();
  if (draws_bar_ && ranks.Any(ranks.leads() && progress_->WantsBar()))
    progress_->DrawBar(loop.step(), loop.TrainingScores());
}

void ProgressListener::OnScores(Phase phase, int64_t step, const Scores& scores) {
  if (report_) {
    report_(phase, step, scores);
  } else if (progress_) {
    progress_->Report(phase, step, scores);
  }
}

void ProgressListener::OnEnd(const TrainingLoop&) { ShowStatus(""); }

void ProgressListener::OnFailure(const TrainingLoop&, const Checkpoint*) { ShowStatus(""); }

}  // namespace lamina

#pragma once

#include <optional>

#include "base/stopwatch.h"
#include "report/curves.h"
#include "report/error_analysis.h"
#include "report/event_file.h"
#include "train/planned_job.h"
#include "train/workspace.h"

namespace lamina {

// What a run writes for people and their tools: metrics.jsonl, TensorBoard's events and
// report.html.
class RunLog {
 public:
  static constexpr std::string_view kTraining = "Training";

  // What the page shows of the run.
  struct Status {
    const TrainResult& result;
    std::string_view state;  // kTraining, or how the run ended.
    std::optional<ErrorAnalysis> analysis{};
  };

  // Keeps the first `lines` reports: those that the checkpoint being resumed knows of. The job and
  // the workspace must outlive it.
  RunLog(const PlannedJob& planned, const Workspace& workspace, int64_t lines,
         std::string job_text);

  void Add(Phase phase, int64_t step, const Scores& scores, std::optional<double> learning_rate);
  int64_t reports() const { return metrics_.lines(); }
  // Puts them on the disk. Any thread may call it.
  void Sync() const { metrics_.Sync(); }

  // Often enough to watch, and seldom enough to cost nothing.
  bool PageIsDue() const { return since_page_.seconds() > std::max(2.0, 200 * page_seconds_); }
  void WritePage(const Status& status);

 private:
  std::string Headline(const Status& status) const;
  std::string Resources(const TrainResult& result) const;

  const PlannedJob* planned_;
  const Workspace* workspace_;
  std::string job_text_;
  MetricsFile metrics_;
  EventFile events_;
  Curves curves_;
  Stopwatch since_start_, since_page_;
  double page_seconds_ = 0;
};

}  // namespace lamina

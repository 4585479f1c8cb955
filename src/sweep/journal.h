// What a sweep keeps on disk of each trial, so that its ranks can share results and it can resume.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "report/metrics_file.h"
#include "sweep/trial_plan.h"

namespace lamina::sweep {

using ScoreValues = std::map<std::string, double>;

// A round of a sweep trains each trial for its steps divided by the round's `divisor`. The last
// round has the divisor 1.
struct TrialRecord {
  bool finished() const { return validation.contains(1); }
  bool diverged() const { return !divergence.empty(); }
  // Of that round, or else the nearest after it. Null if the trial has not come so far.
  const ScoreValues* ScoresAt(int64_t divisor) const;
  bool Completes(int64_t divisor) const { return diverged() || ScoresAt(divisor) != nullptr; }

  int64_t step = 0;                           // At the end of its latest round.
  std::string divergence;                     // Where it began, if the trial diverged.
  std::map<int64_t, ScoreValues> validation;  // By divisor.
  ScoreValues test;
  std::vector<MetricsLine> curve;
};

class Journal {
 public:
  explicit Journal(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Empty if the trial has none, or a damaged one.
  TrialRecord Read(const Trial& trial) const;
  void Write(const Trial& trial, const TrialRecord& record) const;

  std::filesystem::path model(const Trial& trial) const;
  // A workspace for the checkpoint of a trial that is to go on later.
  std::filesystem::path workspace(const Trial& trial) const { return folder_ / trial.key; }
  // Removes those two.
  void Discard(const Trial& trial) const;

  // A signal may reach only one rank, which tells the others in this way.
  void set_stopping(bool stopping) const;
  bool stopping() const;

 private:
  std::filesystem::path record(const Trial& trial) const { return folder_ / (trial.key + ".json"); }

  std::filesystem::path folder_;
};

}  // namespace lamina::sweep

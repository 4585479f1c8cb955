#pragma once

#include <functional>

#include "sweep/journal.h"

namespace lamina::sweep {

// Trains one trial at a time, as `lamina train` would, and writes its record.
struct TrialRunner {
  // Goes on from the trial's checkpoint, if it has one, to the end of that round. The first trial
  // of each of the settings leaves its model in the journal. It returns early, with a checkpoint,
  // if `should_stop` says so.
  void Run(const Trial& trial, int64_t divisor) const;

  const TrialPlan* plan;
  Journal journal;
  DataCache* data;
  std::function<bool()> should_stop;
  // Is told the share of its steps that the trial has taken, a few times a second.
  std::function<void(double)> show_progress;
};

}  // namespace lamina::sweep

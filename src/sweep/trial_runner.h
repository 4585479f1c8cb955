#pragma once

#include <functional>
#include <span>

#include "sweep/journal.h"

namespace lamina::sweep {

// Trains trials as `lamina train` would, and writes their records.
struct TrialRunner {
  // Trains the first of the trials, and as many more as can run beside it, to the end of that
  // round. Returns how many it took. A trial goes on from its checkpoint, if it has one, and the
  // first trial of each of the settings leaves its model in the journal. It returns early, with
  // checkpoints, if `should_stop` says so.
  size_t RunWave(std::span<const Trial* const> trials, int64_t divisor) const;

  const TrialPlan* plan;
  Journal journal;
  DataCache* data;
  int wave_size;  // The most trials that run together.
  std::function<bool()> should_stop;
  // Is told the size of the wave, and the share of its steps that are taken, a few times a second.
  std::function<void(size_t, double)> show_progress;
  std::function<void()> on_record;  // Comes after each record that it writes.
};

}  // namespace lamina::sweep

// Finding out where a run's numbers stopped being finite. Each of these throws Diverged.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "net/evaluator.h"
#include "train/worker.h"

namespace lamina {

class Diverged : public RunError {
 public:
  Diverged(const std::string& where, std::string_view advice)
      : RunError(where + ". " + std::string(advice)), length_(where.size()) {}

  std::string where() const { return {what(), length_}; }  // The step and the cause.

 private:
  size_t length_;
};

// Replays from `last_good` to `bad_step`, and then that step without fusions, a layer at a time.
[[noreturn]] void ExplainBadStep(PlannedJob& planned, Worker& worker, const Snapshot& last_good,
                                 int64_t bad_step);

// The same for a validation or a test, after `step` updates.
[[noreturn]] void ExplainBadScores(PlannedJob& planned, Phase phase, const Evaluator& evaluator,
                                   int64_t step);

// Returns if every param in the snapshot is finite, and its optimizer state too.
void RequireFinite(const PlannedJob& planned, const Snapshot& snapshot);

}  // namespace lamina

// Finding out where a run's numbers stopped being finite. Each of these throws RunError.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "net/evaluator.h"
#include "train/worker.h"

namespace lamina {

// Replays from `last_good` to `bad_step`, and then that step without fusions, a layer at a time.
[[noreturn]] void ExplainBadStep(PlannedJob& planned, Worker& worker, const Snapshot& last_good,
                                 int64_t bad_step);

// The same for a validation or a test, after `step` updates.
[[noreturn]] void ExplainBadScores(PlannedJob& planned, Phase phase, const Evaluator& evaluator,
                                   int64_t step);

// If the error is one of theirs: its step and cause, without the advice.
std::optional<std::string> WhereItDiverged(const RunError& error);

// Returns if every param in the snapshot is finite, and its optimizer state too.
void RequireFinite(const PlannedJob& planned, const Snapshot& snapshot);

}  // namespace lamina

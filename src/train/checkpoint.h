// A checkpoint is a model file that also holds all that resuming needs.
#pragma once

#include <filesystem>
#include <optional>

#include "train/early_stopping.h"
#include "train/worker.h"
#include "train/workspace.h"

namespace lamina {

struct Checkpoint {
  Snapshot snapshot;
  BestSoFar best;
  int64_t reported_step = 0;  // The train net's running metrics count from this step.
  int64_t metric_lines = 0;   // In metrics.jsonl when it was written.
  Fingerprints data{};
};

void WriteCheckpoint(const std::filesystem::path& path, const Job& model_job,
                     const Checkpoint& checkpoint);

// Restores the worker from the newest checkpoint that is whole, warning of any that is not, and
// returns it. Throws Error if it does not fit the job.
std::optional<Checkpoint> ResumeNewest(const Workspace& workspace, const PlannedJob& planned,
                                       Worker& worker);

}  // namespace lamina

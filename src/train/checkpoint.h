// A checkpoint is a model file that also holds all that resuming needs.
#pragma once

#include <filesystem>
#include <optional>

#include "model/model_file.h"
#include "train/early_stopping.h"
#include "train/worker.h"
#include "train/workspace.h"

namespace lamina {

// The metadata that an ensemble's checkpoint has in place of one net's.
inline constexpr const char* kEnsembleKey = "lamina.ensemble";

struct Checkpoint {
  Snapshot snapshot;
  BestSoFar best;
  int64_t reported_step = 0;  // The train net's running metrics count from this step.
  int64_t metric_lines = 0;   // In metrics.jsonl when it was written.
  Fingerprints data{};
};

ModelFile AsFile(const Job& model_job, const Checkpoint& checkpoint);
void WriteCheckpoint(const std::filesystem::path& path, const Job& model_job,
                     const Checkpoint& checkpoint);

struct FoundCheckpoint {
  std::filesystem::path path;
  ModelFile file;
};
// The newest that is whole. It warns of any that is not.
std::optional<FoundCheckpoint> NewestCheckpoint(const Workspace& workspace);
// Restores the worker from a checkpoint's file, and returns it. Throws Error if it does not fit the
// job.
Checkpoint ResumeFrom(ModelFile& file, const PlannedJob& planned, Worker& worker);
// Both of those.
std::optional<Checkpoint> ResumeNewest(const Workspace& workspace, const PlannedJob& planned,
                                       Worker& worker);

}  // namespace lamina

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/model_file.h"
#include "train/checkpoint.h"

namespace lamina {

class TrainingLoop;

// Follows a TrainingLoop, which itself shows and writes nothing. The calls come in the order in
// which they stand here. A listener may wait for other ranks only if every rank has one like it.
class TrainingListener {
 public:
  virtual ~TrainingListener() = default;

  // The job has been checked. Its data has not yet been read.
  virtual void OnPlanned(const PlannedJob& /*planned*/) {}
  // On rank 0: may restore the worker from a checkpoint, and return that checkpoint.
  virtual std::optional<Checkpoint> Resume(const PlannedJob& /*planned*/, Worker& /*worker*/) {
    return std::nullopt;
  }
  // Rank 0 has its first params. `resumed` is null there unless they came from Resume.
  virtual void OnStart(const TrainingLoop& /*loop*/, const Checkpoint* /*resumed*/) {}

  virtual void BeforeSteps(const TrainingLoop& /*loop*/) {}
  // The steps from `begin` to the loop's current one took `seconds`.
  virtual void AfterSteps(const TrainingLoop& /*loop*/, int64_t /*begin*/, double /*seconds*/) {}
  // On rank 0: a report, a validation or a test that the job schedules.
  virtual void OnScores(Phase /*phase*/, int64_t /*step*/, const Scores& /*scores*/) {}
  // Asks for OnCheckpointDue at a step at which the job schedules no checkpoint.
  virtual bool WantsCheckpoint() { return false; }
  // Adds what the listener itself needs in order to resume.
  virtual void AddTo(Checkpoint& /*checkpoint*/) const {}
  // `checkpoint` has no tensors yet. The worker's state holds them.
  virtual void OnCheckpointDue(const Checkpoint& /*checkpoint*/) {}

  // No more steps follow, because the job has ended or was stopped.
  virtual void OnLastCheckpoint(const Checkpoint& /*checkpoint*/) {}
  // If the job has ended: the last validation has been considered, and then the model is ready.
  virtual void OnBest(const BestSoFar& /*best*/) {}
  virtual void OnModel(const ModelFile& /*model*/) {}
  virtual void OnEnd(const TrainingLoop& /*loop*/) {}

  // May come at any time after OnStart, and on another thread if another rank has failed.
  // `last_good` is null unless it is newer than the state from which the run started.
  virtual void OnFailure(const TrainingLoop& /*loop*/, const Checkpoint* /*last_good*/) {}
};

}  // namespace lamina

#pragma once

#include <future>
#include <vector>

#include "base/stopwatch.h"
#include "train/checkpoint.h"
#include "train/run_log.h"

namespace lamina {

// Writes a run's checkpoints, one at a time, and removes those that the job does not keep.
class Saver {
 public:
  // All must outlive it. `saved_step` has a checkpoint already.
  Saver(const PlannedJob& planned, const Worker& worker, const Workspace& workspace,
        const RunLog& log, const Job& model_job, std::optional<int64_t> saved_step);
  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;

  // Takes the tensors of `checkpoint` from the worker, and writes it on another thread. Training
  // may go on at once.
  void Start(Checkpoint checkpoint);
  // Writes one that has its tensors, unless one as new is there.
  void Write(const Checkpoint& checkpoint);
  // As a model, if the job keeps it and it has changed.
  void WriteBest(const BestSoFar& best);

  // Whether the job's checkpoint_seconds have passed since the last one was whole. Throws what its
  // writing threw.
  bool TimeIsUp();

 private:
  void Wait();
  // Copies the worker's state, so that training can go on. The copy is made on the device if that
  // has room, because it is much faster there.
  std::vector<StateBuffer> CopyState();
  void Store(const Checkpoint& checkpoint);

  const PlannedJob* planned_;
  const Worker* worker_;
  const Workspace* workspace_;
  const RunLog* log_;
  const Job* model_job_;
  std::vector<Blob> staging_;

  // These belong to the writing thread while there is one.
  std::optional<int64_t> saved_step_, saved_best_step_;
  Stopwatch since_saved_;

  std::future<void> writing_;  // Last, as its destructor waits.
};

}  // namespace lamina

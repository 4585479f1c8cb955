#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "dist/data_parallel_step.h"
#include "net/replayer.h"
#include "train/planned_job.h"

namespace lamina {

// A copy, on the host, of all that the next step depends on.
struct Snapshot {
  int64_t step = 0;
  NamedBlobs tensors;  // The params by their names, and the rest under "lamina/".
};

// Trains by back-propagation: the train net's ops and then the update, step after step.
class Worker {
 public:
  // The job must be allocated.
  explicit Worker(const PlannedJob& planned);

  // Enqueues the steps [begin, end), and does not wait for them.
  void Train(int64_t begin, int64_t end);
  // The same steps, for a caller that runs those of several workers together.
  Steps StepsOf(int64_t begin, int64_t end);
  StepRecord Describe(int64_t step, int64_t micro_batch = 0) const;
  // Of the longest length bucket, if there are several.
  const Replayer& replayer() const { return executors_.at(&planned_->train_net()).replayer; }

  // With several ranks, all call this before State or Save, which then have the metrics of all.
  void AllReduceMetrics() const;
  // All that the next step depends on: the params, the running metrics, the optimizer state and the
  // loss scale. A buffer that is listed here is saved in checkpoints and restored from them.
  std::vector<StateBuffer> State() const;
  Snapshot Save(int64_t step) const;
  // Throws Error if the tensors do not fit the job.
  void Restore(const NamedBlobs& tensors) const;
  // The step from which the updater counts. The default is the job's.
  void set_first_step(int64_t step) { first_step_ = step; }
  int64_t first_step() const { return first_step_; }
  // Multiplies the rate that the job schedules.
  void set_rate_factor(double factor) { rate_factor_ = factor; }

 private:
  // Runs the steps of one net.
  struct Executor {
    Executor(const NeuralNet& net, const PlannedJob& planned, const Blob& accumulated);

    std::unique_ptr<DataParallelStep> data_parallel;  // Null if the net sees the whole batch.
    Replayer replayer;
  };

  Executor& ExecutorOf(const NeuralNet& net);
  void Replay(const NeuralNet& net, int64_t begin, int64_t end);
  double RateAt(int64_t step) const;
  std::vector<StateBuffer> StateBesideParams(const Blob& metrics) const;

  const PlannedJob* planned_;
  int64_t first_step_;
  double rate_factor_ = 1;
  Blob accumulated_;  // The gradients of a step's earlier micro-batches.
  Blob reduced_metrics_;
  std::map<const NeuralNet*, Executor> executors_;  // For each length bucket that has run.
};

}  // namespace lamina

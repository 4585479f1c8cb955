// Training under a program's own control, on data from memory or files, with no workspace.
// docs/trainer.md has an example. For a run with checkpoints and a report, see Train in driver.h.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lamina/driver.h"

namespace lamina {

struct TrainerSetup;

enum class LogLevel { kInfo, kWarning };

struct TrainerOptions {
  std::string device{};  // As for OpenDevice. Empty means the job's `gpu`, or else "auto".
  // Data in memory, by phase and then by the name of the input layer. An input layer that is not
  // named reads its files. The trainer may share the blobs' memory, so do not change them.
  std::map<Phase, std::map<std::string, Dataset>> data{};
  // If it is set, it gets each line of this trainer's log, and standard error gets none.
  std::function<void(LogLevel, const std::string& line)> log{};
  // If it is set, it gets the scores that the job schedules, and the log has no lines for them.
  std::function<void(Phase, int64_t step, const Scores&)> report{};
  // Leaves progress out of the log. Warnings and notes about the job and its data remain.
  bool quiet = false;
  // Set it, from any thread or a signal handler, to make Step or Run return early.
  const std::atomic<bool>* stop = nullptr;
};

// Trains one job. Only one thread may use a trainer at a time, and the callbacks run on that
// thread. They may read from the trainer, but may not train it or set its params.
class Trainer {
 public:
  using Blobs = std::map<std::string, Blob>;

  // Checks the job and its data, and initialises the params or loads the job's `checkpoint_path`.
  // Throws Error if the job or the data is wrong.
  explicit Trainer(const Job& job, const TrainerOptions& options = {});
  // For the engine's own commands, which add ranks and a workspace.
  Trainer(const Job& job, const TrainerOptions& options, TrainerSetup&& setup);
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  // Trains on `count` batches, with the reports and validations that the job schedules among them.
  // Returns the number of steps taken, which is smaller if the job ends or `stop` is set. It waits
  // for the device before it returns, so on a GPU one call for many steps is faster than many
  // calls. Throws RunError if training diverges, after which the trainer cannot train again.
  int64_t Step(int64_t count = 1);
  // Takes the remaining steps, restores the best params if the job has `early_stopping`, and scores
  // the validation and test data. The paths in the result are empty.
  TrainResult Run();

  int64_t step() const;         // The number of updates so far.
  int64_t total_steps() const;  // From the job's `epochs` or `train_steps`.
  bool finished() const;        // Whether the last step was taken, or early stopping has ended it.

  // Scores the current params on the validation or the test data. This makes no report, and does
  // not count towards early stopping.
  Scores Evaluate(Phase phase);
  // The means over the training batches since the last report, or that report's if there are none.
  Scores training_scores() const;

  // Copies, on the CPU, of all params or of one, under the names that a model file gives them.
  Blobs params() const;
  Blob param(const std::string& name) const;
  // Overwrites the named params with floating-point values of the same shapes. If any is refused,
  // none changes. The optimizer state stays as it is.
  void SetParams(const Blobs& values);

  // The buffers of the optimizer state, such as Adam's "first_moment" and "second_moment".
  std::vector<std::string> state_names() const;
  // A copy of one of them on the CPU, with a blob for each param that has optimizer state.
  Blobs state(const std::string& name) const;
  // Takes over from another trainer that has made `updates` updates, on which Adam's correction
  // depends. `buffers` holds what its state() gave, by name. If any is refused, none changes.
  void SetState(const std::map<std::string, Blobs>& buffers, int64_t updates);
  // From the next step on, the rate is `factor` times the one that the job schedules.
  void ScaleLearningRate(double factor);

  // Writes the current params as a model file, which Predictor and the commands can read.
  void SaveModel(const std::filesystem::path& path) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace lamina

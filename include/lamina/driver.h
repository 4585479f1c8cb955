// Training and testing from C++. `lamina train` and `lamina test` are these two functions.
// To train step by step, or without a workspace, see lamina/trainer.h.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lamina/data_reader.h"
#include "lamina/job.h"
#include "lamina/layer.h"
#include "lamina/scores.h"

namespace lamina {

struct TrainOptions {
  std::string device{};  // As for OpenDevice. Empty: the job's `gpu`, else "auto".
  bool resume = false;   // Go on from the workspace's newest whole checkpoint, if it has one.
  // Data in memory for a phase's one input layer, in place of its files.
  std::map<Phase, Dataset> data{};
  // Set it, from any thread or a signal handler, to write a checkpoint and return early.
  const std::atomic<bool>* stop = nullptr;
  // If it is set, it gets each report, with the updates finished, in place of the log.
  std::function<void(Phase, int64_t, const Scores&)> report{};
};

struct TrainResult {
  std::filesystem::path workspace;
  std::filesystem::path model;  // Empty if `stop` ended the run.
  std::string device;
  int64_t params = 0;
  int64_t step = 0;                  // Updates finished.
  std::optional<int64_t> best_step;  // With early stopping, the step that the model is from.
  double step_us = 0;                // Mean time of a step.
  std::map<Phase, Scores> scores;    // The last of each phase that ran.
};

// Checks the whole job, trains it, tests it if it has test data, and writes its workspace.
TrainResult Train(const Job& job, const TrainOptions& options = {});

struct TestOptions {
  std::string device = "auto";
  // The files to score on. Empty: those of the job that the model came from.
  std::filesystem::path data{};
  std::filesystem::path labels{};
  std::vector<std::string> overrides{};  // Of the model's job, as for Job::Set.
};

Scores Test(const std::filesystem::path& model, const TestOptions& options = {});

// For a net with several input layers or named arrays: their files, by name. `options.data` and
// `options.labels` may stand for the one of each that is left out.
struct NamedFiles {
  std::map<std::string, std::filesystem::path> data{};
  std::map<std::string, std::filesystem::path> labels{};
};

Scores TestNamed(const std::filesystem::path& model, const NamedFiles& files,
                 const TestOptions& options = {});

}  // namespace lamina

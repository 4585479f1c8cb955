#pragma once

#include <atomic>

#include "fit/evaluation.h"
#include "fit/hyperparameters.h"

namespace lamina {

struct FitRequest {
  Problem problem;  // Without what the table itself must show: its rows and classes.
  std::string device{};
  std::vector<std::string> overrides{};              // Of the job that it writes.
  std::function<const std::atomic<bool>*()> stop{};  // Is asked when there is a run to save.
};

struct FitResult {
  TrainResult run;
  std::optional<Evaluation> evaluation{};  // None if the run was stopped, or has no test rows.
};

// Reads a table, chooses a net, writes its job, trains it and evaluates it.
FitResult Fit(FitRequest request);

}  // namespace lamina

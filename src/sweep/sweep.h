// `lamina sweep`: a search over a job's settings, with seeds, folds and successive halving.
#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "runtime/ranks.h"
#include "sweep/ranking.h"

namespace lamina::sweep {

struct Options {
  std::string device{};  // As in TrainOptions.
  bool resume = false;
  const std::atomic<bool>* stop = nullptr;
  Ranks* ranks = &Ranks::Alone();  // They divide the trials, and must all see the workspace.
};

struct Result {
  std::unique_ptr<const TrialPlan> plan;
  std::filesystem::path workspace{};
  Records records{};  // Without their curves.
  // The best first, each as of the last round that it took part in.
  std::vector<RoundSummary> ranking{};
  std::vector<RoundSummary> first_round{};  // In which all the settings can be compared.
  bool stopped = false;
  std::filesystem::path model{};  // Empty if it was stopped, or if the best settings diverged.
};

// Trains the trials and writes the workspace. Throws Error, before any training, if a trial's job
// or data is wrong. Only the first rank's result has a model.
Result Sweep(Request request, const Options& options);

}  // namespace lamina::sweep

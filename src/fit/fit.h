#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <vector>

#include "fit/evaluation.h"
#include "fit/problem.h"
#include "fit/test_rows.h"

namespace lamina::fit {

struct FitResult {
  TrainResult run;
  std::optional<Evaluation> evaluation{};  // None if the run was stopped, or has no test rows.
  std::vector<TextTable> mistakes{};       // For each target, if the test rows were written.
  // These two are for a request that is in memory.
  std::optional<ModelFile> model{};
  std::string report{};  // HTML.
};

// Reads a table, chooses an ensemble, scores it, writes its job, and trains that on every row.
// `stop` is asked for its flag when there is a run to save.
FitResult Fit(const FitRequest& request, const std::function<const std::atomic<bool>*()>& stop);

}  // namespace lamina::fit

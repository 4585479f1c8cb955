// The job files that `fit` writes.
#pragma once

#include <cstdint>
#include <string>

#include "fit/hyperparameters.h"

namespace lamina::fit {

// The rows that a job learns from.
struct TrainingRows {
  TableSplitProto split;
  int64_t count;
  std::string test_path{};
};

// An ensemble, with comments that say what to change.
std::string JobText(const Problem& problem, const Hyperparameters& settings,
                    const TrainingRows& rows);

// With the request's overrides, which beat the members' own settings.
Job OverriddenJob(const std::string& text, const std::vector<std::string>& overrides);

}  // namespace lamina::fit

// The job that `fit --from` trains: the imported one, with its data and its schedule filled in.
#pragma once

#include <filesystem>
#include <string>

#include "fit/problem.h"

namespace lamina::fit {

struct FineTuningData {
  std::filesystem::path train, validation;  // As WriteExamples writes them.
  std::string column;
  int64_t train_rows = 0;
  std::filesystem::path head{};  // If it is set, it has the first params of the last layer.
};

// Without the request's overrides.
std::string FineTuningJobText(const std::filesystem::path& imported_job, const Problem& problem,
                              const FineTuningData& data);

}  // namespace lamina::fit

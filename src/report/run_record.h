// What a workspace says of its run.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "lamina/job.h"
#include "report/curves.h"
#include "report/metrics_file.h"

namespace lamina {

struct RunRecord {
  std::string name;
  Curves curves{};
  int64_t steps = 0;
  std::optional<int64_t> model_step{};          // Nothing if the run has written no model.
  std::map<std::string, MetricsLine> scores{};  // By phase: the model's, or else the last.
  std::optional<JobProto> job{};
};

// Fills in the curves from the folder's metrics.jsonl, and the scores that belong to `model`.
void ReadScores(const std::filesystem::path& folder, const std::filesystem::path& model,
                RunRecord& run);

}  // namespace lamina

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/model_file.h"
#include "report/error_analysis.h"
#include "train/planned_job.h"

namespace lamina {

// Each score's mean over those that have it.
Scores MeanOf(const std::vector<Scores>& all);
Scores MeanOf(const std::map<int, TrainResult>& outcomes, Phase phase);
// A row for each member. One with no outcome has diverged.
std::string MembersAsCsv(const std::vector<Job>& members,
                         const std::map<int, TrainResult>& outcomes);

// Those of the members' mean prediction.
struct EnsembleScores {
  std::map<Phase, Scores> scores{};
  std::optional<ErrorAnalysis> analysis{};
};
// Without `validates`, only the test data is scored, since some members have seen the other rows.
EnsembleScores ScoreEnsemble(const ModelFile& model, PlanRequest request, bool validates);
// Throws Error if a model with this job could not be scored.
void CheckEnsembleModel(const Job& model_job, PlanRequest request);

}  // namespace lamina

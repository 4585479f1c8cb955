// The evaluation of a model of a table: its scores, and the importance of each column.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <variant>

#include "fit/metric.h"
#include "lamina/driver.h"
#include "report/scorecard.h"

namespace lamina::fit {

struct TargetEvaluation {
  struct Importance {
    std::string column;
    double loss_of_score;  // Permutation importance: how much worse the metric gets.
  };
  struct Coverage {
    double level;
    double below;    // The share of the rows that lie below that quantile,
    double at_most;  // and of those that are not above it.
  };

  std::string name;
  Metric metric;
  std::variant<ClassScorecard, RegressionScorecard> card;
  std::optional<double> weighted_score{};  // By the metric, if the rows have weights.
  std::vector<double> decision_weights{};
  std::vector<Coverage> coverage{};
  std::vector<Importance> columns{};  // The most important first.
};

struct Evaluation {
  Scores scores;                            // As Test gives them.
  std::vector<TargetEvaluation> targets{};  // None but for a table's.
  std::vector<double> fold_scores{};  // By the first target's metric, if it is cross-validated.
};

Evaluation Evaluate(const Answers& answers, const TableData& data, std::optional<Metric> asked);

// The table and the rows that a model is to be tested on. `extra` adds to the table's settings.
struct TestRows {
  TableProto conf;
  std::shared_ptr<const TableData> data;
  std::vector<int64_t> rows;
};
TestRows TestRowsOf(const std::filesystem::path& path, const ModelRunner& model,
                    const TestOptions& options, const TableProto& extra);

// Of any model.
Evaluation Evaluate(const std::filesystem::path& path, const TestOptions& options,
                    const TableProto& extra);

// For a model that has no test data of its own; see HeldOutScores.
void RecordEvaluation(const Evaluation& evaluation, ModelFile& model);

// Each line has a score's name, its value with any margin, and a remark.
std::vector<std::vector<std::string>> ScoreLines(const TargetEvaluation& target);
// Empty, unless the scores need a warning.
std::string RemarksOn(const TargetEvaluation& target);
std::string ToText(const Evaluation& evaluation);
// All but `scores`.
nlohmann::ordered_json DetailsJson(const Evaluation& evaluation);

}  // namespace lamina::fit

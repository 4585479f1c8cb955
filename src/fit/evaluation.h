// The evaluation of a model of a table: its scores, and the importance of each column.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <variant>

#include "lamina/driver.h"
#include "report/scorecard.h"

namespace lamina {

struct Evaluation {
  struct Importance {
    std::string column;
    double loss_of_score;  // Permutation importance: the fall in accuracy, or the rise in RMSE.
  };

  Scores scores;  // As Test gives them.
  std::variant<std::monostate, ClassScorecard, RegressionScorecard>
      card{};                         // None but for a table's target.
  std::vector<Importance> columns{};  // The most important first.
};

// `extra` adds to the table's settings.
Evaluation Evaluate(const std::filesystem::path& model, const TestOptions& options,
                    const TableProto& extra, bool ranks_columns);

std::string ToText(const Evaluation& evaluation);
// All but `scores`.
nlohmann::ordered_json DetailsJson(const Evaluation& evaluation);

}  // namespace lamina

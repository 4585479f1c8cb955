// How good predictions are, beside always giving one answer.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/class_metrics.h"

namespace lamina {

// A score, and the half-width of its 95% interval.
struct Estimate {
  double value = 0;
  double margin = 0;
};

struct ClassScorecard {
  struct Class {
    std::string name;
    int64_t rows = 0;
    int64_t predicted = 0;
    int64_t right = 0;

    std::optional<double> precision() const;
    std::optional<double> recall() const;
  };

  int64_t rows = 0;
  std::vector<Class> classes{};
  std::map<std::pair<int32_t, int32_t>, int64_t>
      confusion{};  // By the true and the predicted class.
  Estimate accuracy{};
  double balanced_accuracy = 0;
  std::optional<Estimate> auc{};   // With more than two classes, the mean of each against the rest.
  std::optional<double> pr_auc{};  // The average precision. This and F1 are likewise means.
  double f1 = 0;
  Estimate log_loss{};
  std::optional<int32_t> positive{};  // Of two classes.
  int32_t baseline_class = 0;
  double baseline = 0;
  bool beats_baseline = false;  // By more than luck.
  int64_t groups = 0;           // If the rows came in groups.

  bool beats_chance() const { return beats_baseline || (auc && auc->value - auc->margin > 0.5); }
};

struct RegressionScorecard {
  int64_t rows = 0;
  Estimate rmse{};
  double mae = 0;
  std::optional<double> r2{};
  double baseline_answer = 0;
  double baseline = 0;  // Its RMSE.
  bool beats_baseline = false;
  bool ranks_rows = false;  // Its higher predictions go with higher targets, by more than luck.
  int64_t groups = 0;

  bool beats_chance() const { return beats_baseline || (ranks_rows && rmse.value < baseline); }
};

// `scores` has one for each class of each row. `groups` is empty if the rows are independent.
// Otherwise it has the group of each, and the margins allow for the rows of a group being alike.
ClassScorecard ScoreClasses(std::span<const float> scores, std::span<const int32_t> labels,
                            const std::vector<std::string>& names, int32_t baseline_class,
                            std::span<const int64_t> groups = {},
                            std::span<const double> decision_weights = {},
                            std::optional<int32_t> positive = {});
RegressionScorecard ScoreRegression(std::span<const float> predictions,
                                    std::span<const double> targets, double baseline_answer,
                                    std::span<const int64_t> groups = {});

}  // namespace lamina

// The scores of a classifier that need all of its answers at once, or that weigh its rows.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/ranking.h"

namespace lamina {

// The class with the greatest score, times its decision weight if there are any. Ties go to the
// higher class, as in accuracy.
int32_t BestOf(std::span<const float> scores, std::span<const double> decision_weights = {});

// Of two classes, the one that AUC, PR-AUC, F1 and a threshold are about: one named like yes or 1,
// unless over three quarters of the labels have it, and otherwise the rarer.
std::optional<int32_t> PositiveClass(const std::vector<std::string>& names,
                                     std::span<const int32_t> labels);

double LogLoss(const ClassAnswers& answers);

inline constexpr int kMostRankedClasses = 200;  // With more, the next two give nothing.

// Each is the positive class's, or without one the mean of each class against the rest.
std::optional<double> AreaUnderRoc(const ClassAnswers& answers, std::optional<int32_t> positive);
std::optional<double> AveragePrecision(const ClassAnswers& answers,
                                       std::optional<int32_t> positive);

struct DecisionScores {
  double accuracy = 0;
  double balanced_accuracy = 0;
  double f1 = 0;  // The positive class's, or without one the mean over the classes.
};
DecisionScores ScoreDecisions(const ClassAnswers& answers, std::optional<int32_t> positive,
                              std::span<const double> decision_weights);

}  // namespace lamina

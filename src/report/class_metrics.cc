#include "report/class_metrics.h"

#include <algorithm>
#include <cmath>

#include "table/cells.h"

namespace lamina {
namespace {

std::optional<double> OneAgainstRest(const ClassAnswers& answers, std::optional<int32_t> positive,
                                     std::optional<double> (Ranking::*score)() const) {
  if (positive) return (Ranking(answers, *positive).*score)();
  double sum = 0;
  double count = 0;
  for (size_t c = 0; c < answers.classes() && answers.classes() <= kMostRankedClasses; ++c) {
    const std::optional<double> own = (Ranking(answers, static_cast<int32_t>(c)).*score)();
    sum += own.value_or(0);
    count += own ? 1 : 0;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

}  // namespace

int32_t BestOf(std::span<const float> scores, std::span<const double> decision_weights) {
  const auto weighted = [&](size_t c) {
    return scores[c] * (decision_weights.empty() ? 1 : decision_weights[c]);
  };
  size_t best = 0;
  for (size_t c = 1; c < scores.size(); ++c) best = weighted(c) >= weighted(best) ? c : best;
  return static_cast<int32_t>(best);
}

std::optional<int32_t> PositiveClass(const std::vector<std::string>& names,
                                     std::span<const int32_t> labels) {
  if (names.size() != 2) return std::nullopt;
  for (const int32_t c : {0, 1}) {
    if (ParseBoolean(names[c]).value_or(false) &&
        4 * std::ranges::count(labels, c) <= 3 * std::ssize(labels))
      return c;
  }
  return 2 * std::ranges::count(labels, 0) < std::ssize(labels) ? 0 : 1;
}

double LogLoss(const ClassAnswers& answers) {
  constexpr double kLeastProbability = 1e-37;
  double sum = 0;
  double total = 0;
  for (size_t row = 0; row < answers.labels.size(); ++row) {
    const double probability = answers.ScoresOf(row)[answers.labels[row]];
    sum -= answers.WeightOf(row) * std::log(std::max(probability, kLeastProbability));
    total += answers.WeightOf(row);
  }
  return sum / total;
}

std::optional<double> AreaUnderRoc(const ClassAnswers& answers, std::optional<int32_t> positive) {
  return OneAgainstRest(answers, positive, &Ranking::AreaUnderRoc);
}

std::optional<double> AveragePrecision(const ClassAnswers& answers,
                                       std::optional<int32_t> positive) {
  return OneAgainstRest(answers, positive, &Ranking::AveragePrecision);
}

DecisionScores ScoreDecisions(const ClassAnswers& answers, std::optional<int32_t> positive,
                              std::span<const double> decision_weights) {
  struct Tally {
    double actual = 0, predicted = 0, right = 0;
  };
  std::vector<Tally> classes(answers.classes());
  for (size_t row = 0; row < answers.labels.size(); ++row) {
    const int32_t predicted = BestOf(answers.ScoresOf(row), decision_weights);
    classes[answers.labels[row]].actual += answers.WeightOf(row);
    classes[predicted].predicted += answers.WeightOf(row);
    if (predicted == answers.labels[row]) classes[predicted].right += answers.WeightOf(row);
  }
  DecisionScores sums;
  double total = 0;
  double recalls = 0;
  double f1s = 0;
  for (int32_t c = 0; c < std::ssize(classes); ++c) {
    const auto [actual, predicted, right] = classes[c];
    sums.accuracy += right;
    total += actual;
    if (actual > 0) {
      sums.balanced_accuracy += right / actual;
      ++recalls;
    }
    if (actual + predicted > 0 && positive.value_or(c) == c) {
      sums.f1 += 2 * right / (actual + predicted);
      ++f1s;
    }
  }
  return {sums.accuracy / total, sums.balanced_accuracy / recalls, sums.f1 / std::max(f1s, 1.0)};
}

}  // namespace lamina

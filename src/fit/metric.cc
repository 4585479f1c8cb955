#include "fit/metric.h"

#include <algorithm>
#include <cmath>

namespace lamina::fit {
namespace {

template <class Term>
double WeightedMean(size_t rows, std::span<const double> weights, const Term& term) {
  double sum = 0;
  double total = 0;
  for (size_t row = 0; row < rows; ++row) {
    const double weight = weights.empty() ? 1 : weights[row];
    sum += weight * term(row);
    total += weight;
  }
  return sum / total;
}

}  // namespace

std::string_view TitleOf(Metric metric) {
  constexpr std::array<std::string_view, kMetricNames.size()> kTitles{
      "accuracy", "balanced accuracy", "log loss", "AUC", "PR-AUC", "F1", "RMSE", "MAE"};
  return kTitles[static_cast<size_t>(metric)];
}

Metric MetricFor(const FoundColumnProto& target, std::optional<Metric> asked) {
  const bool classifies = target.kind() == CATEGORY;
  if (asked && IsForClasses(*asked) == classifies) return *asked;
  return classifies ? Metric::kLogLoss : Metric::kRmse;
}

double ScoreOf(Metric metric, const TargetAnswers& answers, std::span<const double> weights) {
  const ClassAnswers classes{answers.values, answers.labels, weights};
  const auto decisions = [&] {
    return ScoreDecisions(classes, answers.positive, answers.decision_weights);
  };
  const auto miss = [&](size_t row) { return std::abs(answers.values[row] - answers.truths[row]); };
  switch (metric) {
    case Metric::kAccuracy:
      return decisions().accuracy;
    case Metric::kBalancedAccuracy:
      return decisions().balanced_accuracy;
    case Metric::kF1:
      return decisions().f1;
    case Metric::kLogLoss:
      return LogLoss(classes);
    case Metric::kAuc:
      return AreaUnderRoc(classes, answers.positive).value_or(0.5);
    case Metric::kPrAuc:
      return AveragePrecision(classes, answers.positive).value_or(0.5);
    case Metric::kMae:
      return WeightedMean(answers.truths.size(), weights, miss);
    case Metric::kRmse:
      break;
  }
  return std::sqrt(WeightedMean(answers.truths.size(), weights,
                                [&](size_t row) { return miss(row) * miss(row); }));
}

double ErrorOf(Metric metric, const TargetAnswers& answers, std::span<const double> weights) {
  const double score = ScoreOf(metric, answers, weights);
  return ShouldRise(metric) ? 1 - score : score;
}

double PinballLoss(const TargetAnswers& answers, std::span<const double> weights) {
  const size_t count = answers.levels.size();
  return WeightedMean(answers.truths.size(), weights, [&](size_t row) {
    double sum = 0;
    for (size_t q = 0; q < count; ++q) {
      const double above = answers.truths[row] - answers.quantiles[row * count + q];
      sum += std::max(answers.levels[q] * above, (answers.levels[q] - 1) * above);
    }
    return sum / static_cast<double>(count);
  });
}

}  // namespace lamina::fit

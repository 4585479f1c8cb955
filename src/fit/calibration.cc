#include "fit/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace lamina::fit {
namespace {

void Softmax(std::span<const float> logits, double factor, std::span<float> probabilities) {
  const float most = std::ranges::max(logits);
  float sum = 0;
  for (size_t c = 0; c < logits.size(); ++c)
    sum += probabilities[c] = std::exp(static_cast<float>(factor) * (logits[c] - most));
  for (float& probability : probabilities) probability /= sum;
}

// The log loss is convex in the inverse temperature, so Newton's method finds it. A prior at 1,
// worth a few rows, keeps it finite where every row is right.
double FindTemperature(const ClassAnswers& logits) {
  constexpr int kMostIterations = 8;
  constexpr double kPrior = 2;
  std::vector<float> probabilities(logits.classes());
  double factor = 1;
  for (int iteration = 0; iteration < kMostIterations; ++iteration) {
    double slope = kPrior * (factor - 1);
    double curvature = kPrior;
    for (size_t row = 0; row < logits.labels.size(); ++row) {
      const std::span<const float> z = logits.ScoresOf(row);
      Softmax(z, factor, probabilities);
      const double mean = std::inner_product(z.begin(), z.end(), probabilities.begin(), 0.0);
      slope += logits.WeightOf(row) * (mean - z[logits.labels[row]]);
      for (size_t c = 0; c < z.size(); ++c)
        curvature += logits.WeightOf(row) * probabilities[c] * (z[c] - mean) * (z[c] - mean);
    }
    const double last =
        std::exchange(factor, std::clamp(factor - slope / curvature, factor / 2, factor * 2));
    if (std::abs(factor - last) < 0.01 * last) break;
  }
  return 1 / factor;
}

// For two classes they span the thresholds. For more, they are powers of the classes' rarity.
std::vector<std::vector<double>> DecisionWeightsToTry(const Target& target) {
  std::vector<std::vector<double>> all;
  const std::vector<double>& shares = target.class_shares;
  if (shares.size() == 2) {
    const double reach = std::abs(std::log(shares[0] / shares[1])) + 2;
    for (int i = -30; i <= 30; ++i) all.push_back({1, std::exp(reach * i / 30)});
    return all;
  }
  for (int i = -2; i <= 12; ++i) {
    std::vector<double>& weights = all.emplace_back();
    for (const double share : shares) weights.push_back(std::pow(share, -i / 10.0));
  }
  return all;
}

// Each candidate counts twice, and its neighbours once, so that a lucky row or two do not decide.
std::vector<double> TuneDecisions(const Target& target, Metric metric, TargetAnswers& answers,
                                  std::span<const double> weights) {
  constexpr int kReach = 2;
  const std::vector<std::vector<double>> candidates = DecisionWeightsToTry(target);
  std::vector<double> scores;
  for (const std::vector<double>& candidate : candidates) {
    answers.decision_weights = candidate;
    scores.push_back(ScoreOf(metric, answers, weights));
  }
  std::vector<double> smoothed;
  for (auto at = scores.begin() + kReach; at + kReach != scores.end(); ++at)
    smoothed.push_back(std::accumulate(at - kReach, at + kReach + 1, *at));
  const auto first_best = std::ranges::max_element(smoothed);
  const auto ties =
      std::find_if(first_best, smoothed.end(), [&](double score) { return score != *first_best; }) -
      first_best;
  return candidates[first_best - smoothed.begin() + ties / 2 + kReach];
}

// Calibrated probabilities are at their most accurate as they are.
std::vector<double> FindDecisionWeights(const Target& target, TargetAnswers& answers,
                                        std::span<const double> weights) {
  if (target.metric == Metric::kF1 || target.metric == Metric::kPrAuc)
    return TuneDecisions(target, Metric::kF1, answers, weights);
  if (target.metric == Metric::kBalancedAccuracy)
    return TuneDecisions(target, Metric::kBalancedAccuracy, answers, weights);
  return target.metric == Metric::kAccuracy ? std::vector<double>() : target.class_weights;
}

// Split conformal prediction: each quantile moves until the right share of the rows lie below it.
std::vector<double> ShiftQuantiles(TargetAnswers& answers, std::span<const double> weights) {
  const size_t count = answers.levels.size();
  const size_t rows = answers.truths.size();
  std::vector<double> shifts;
  for (size_t q = 0; q < count; ++q) {
    std::vector<std::pair<double, double>> misses;  // Each with its weight.
    double below = 0;
    for (size_t row = 0; row < rows; ++row) {
      misses.emplace_back(answers.truths[row] - answers.quantiles[row * count + q],
                          weights.empty() ? 1 : weights[row]);
      below += answers.levels[q] * misses.back().second;
    }
    std::ranges::sort(misses);
    auto at = misses.begin();
    for (; at + 1 != misses.end() && below > at->second; ++at) below -= at->second;
    shifts.push_back(at->first);
    for (size_t row = 0; row < rows; ++row)
      answers.quantiles[row * count + q] += static_cast<float>(at->first);
  }
  return shifts;
}

}  // namespace

void ToLogits(const Target& target, TargetAnswers& answers) {
  constexpr float kLeastProbability = 1e-37F;
  const std::vector<double>& weights = target.class_weights;
  for (size_t i = 0; target.classifies() && i < answers.values.size(); ++i) {
    answers.values[i] =
        std::log(std::max(answers.values[i], kLeastProbability)) -
        (weights.empty() ? 0 : static_cast<float>(std::log(weights[i % weights.size()])));
  }
}

Calibration Calibrate(const Target& target, TargetAnswers& answers,
                      std::span<const double> weights) {
  if (!target.classifies()) return {.quantile_shifts = ShiftQuantiles(answers, weights)};
  const ClassAnswers logits{answers.values, answers.labels, weights};
  const double temperature = FindTemperature(logits);
  for (size_t row = 0; row < answers.labels.size(); ++row)
    Softmax(logits.ScoresOf(row), 1 / temperature,
            std::span(answers.values).subspan(row * logits.classes(), logits.classes()));
  answers.decision_weights = FindDecisionWeights(target, answers, weights);
  return {temperature, answers.decision_weights};
}

double ThresholdOf(std::span<const double> decision_weights, int32_t of_class) {
  return decision_weights.empty()
             ? 0.5
             : decision_weights[1 - of_class] / (decision_weights[0] + decision_weights[1]);
}

}  // namespace lamina::fit

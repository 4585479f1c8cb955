#include "report/class_curves.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace lamina {
namespace {

// A point that lies too near the last one to be seen is left out.
void Extend(html::Points& curve, double x, double y) {
  constexpr double kLeastStep = 0.004;
  if (curve.empty() || std::hypot(x - curve.back().first, y - curve.back().second) > kLeastStep)
    curve.emplace_back(x, y);
}

html::Points CalibrationOf(const Ranking& ranking) {
  constexpr int kBins = 10;
  constexpr double kFewestRows = 5;
  struct Bin {
    double rows = 0, probabilities = 0, positives = 0;
  };
  std::array<Bin, kBins> bins{};
  for (Ranking::Cut last{}; const Ranking::Cut& cut : ranking.cuts()) {
    const double positives = cut.true_positives - last.true_positives;
    const double rows = positives + cut.false_positives - last.false_positives;
    Bin& bin = bins[static_cast<size_t>(std::clamp<float>(cut.threshold * kBins, 0, kBins - 1))];
    bin = {bin.rows + rows, bin.probabilities + rows * cut.threshold, bin.positives + positives};
    last = cut;
  }
  html::Points points;
  for (const auto& [rows, probabilities, positives] : bins) {
    if (rows >= kFewestRows) points.emplace_back(probabilities / rows, positives / rows);
  }
  return points;
}

// Each score counts as a row, whose class is 0 if the score is that of the true class.
Ranking Pooled(const ClassAnswers& answers) {
  constexpr size_t kMostScores = 1'000'000;
  const size_t classes = answers.classes();
  const size_t rows = std::min(answers.labels.size(), kMostScores / classes + 1);
  std::vector<int32_t> labels(rows * classes, 1);
  for (size_t row = 0; row < rows; ++row) labels[row * classes + answers.labels[row]] = 0;
  return {{answers.scores.first(labels.size()), labels}, 0};
}

}  // namespace

std::optional<ClassCurves> CurvesOf(const ClassAnswers& answers, std::optional<int32_t> positive) {
  const Ranking ranking = positive ? Ranking(answers, *positive) : Pooled(answers);
  const double positives = ranking.positives();
  const double negatives = ranking.negatives();
  if (positives == 0 || negatives == 0) return std::nullopt;
  ClassCurves curves{{{0, 0}}, {}, CalibrationOf(ranking), positives / (positives + negatives)};
  for (const auto& [threshold, hits, false_alarms] : ranking.cuts()) {
    Extend(curves.roc, false_alarms / negatives, hits / positives);
    Extend(curves.precision_recall, hits / positives, hits / (hits + false_alarms));
  }
  return curves;
}

}  // namespace lamina

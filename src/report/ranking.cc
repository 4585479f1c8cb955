#include "report/ranking.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace lamina {

Ranking::Ranking(const ClassAnswers& answers, int32_t positive) {
  std::vector<Cut> rows;
  for (size_t row = 0; row < answers.labels.size(); ++row) {
    const float score = answers.ScoresOf(row)[positive];
    const double weight = answers.WeightOf(row);
    const bool is_positive = answers.labels[row] == positive;
    if (!std::isnan(score) && weight > 0)
      rows.push_back({score, is_positive ? weight : 0, is_positive ? 0 : weight});
  }
  std::ranges::sort(rows, std::greater<>(), &Cut::threshold);
  for (const Cut& row : rows) {
    if (cuts_.empty() || cuts_.back().threshold != row.threshold)
      cuts_.push_back({row.threshold, positives(), negatives()});
    cuts_.back().true_positives += row.true_positives;
    cuts_.back().false_positives += row.false_positives;
  }
}

std::optional<double> Ranking::AreaUnderRoc() const {
  if (positives() == 0 || negatives() == 0) return std::nullopt;
  double area = 0;
  for (Cut last{}; const Cut& cut : cuts_) {
    area += (cut.false_positives - last.false_positives) *
            (cut.true_positives + last.true_positives) / 2;
    last = cut;
  }
  return area / positives() / negatives();
}

std::optional<double> Ranking::AveragePrecision() const {
  if (positives() == 0 || negatives() == 0) return std::nullopt;
  double sum = 0;
  for (double found = 0; const Cut& cut : cuts_) {
    sum += (cut.true_positives - found) * cut.true_positives /
           (cut.true_positives + cut.false_positives);
    found = cut.true_positives;
  }
  return sum / positives();
}

}  // namespace lamina

// How well a score tells one class from the rest, at every threshold.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace lamina {

// A classifier's answers.
struct ClassAnswers {
  std::span<const float> scores;  // One for each class of each row.
  std::span<const int32_t> labels;
  std::span<const double> weights{};  // Of the rows. Empty if they are all 1.

  size_t classes() const { return scores.size() / labels.size(); }
  std::span<const float> ScoresOf(size_t row) const {
    return scores.subspan(row * classes(), classes());
  }
  double WeightOf(size_t row) const { return weights.empty() ? 1 : weights[row]; }
};

class Ranking {
 public:
  // The weight of the rows whose score is at least the threshold.
  struct Cut {
    float threshold;
    double true_positives;
    double false_positives;
  };

  Ranking(const ClassAnswers& answers, int32_t positive);

  // One for each distinct score, from the highest down.
  const std::vector<Cut>& cuts() const { return cuts_; }
  double positives() const { return cuts_.empty() ? 0 : cuts_.back().true_positives; }
  double negatives() const { return cuts_.empty() ? 0 : cuts_.back().false_positives; }

  // Both are nothing unless there are rows of both kinds. In the first, ties count as halves.
  std::optional<double> AreaUnderRoc() const;
  std::optional<double> AveragePrecision() const;

 private:
  std::vector<Cut> cuts_;
};

}  // namespace lamina

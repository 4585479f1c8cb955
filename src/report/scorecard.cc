#include "report/scorecard.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace lamina {
namespace {

constexpr double kZ = 1.96;

using Groups = std::span<const int64_t>;

// Student's t for a 95% interval, by its expansion around the normal distribution.
double StudentsT(double degrees) {
  const double z3 = kZ * kZ * kZ;
  return kZ + (z3 + kZ) / (4 * degrees) +
         (5 * z3 * kZ * kZ + 16 * z3 + 3 * kZ) / (96 * degrees * degrees);
}

int64_t CountGroups(Groups groups) { return std::ssize(std::set(groups.begin(), groups.end())); }

// Of a mean, from the spread of its terms. They come one for each row, in order.
class Mean {
 public:
  explicit Mean(Groups groups = {}) : groups_(groups) {}

  void Add(double term) {
    if (!groups_.empty()) {
      auto& [sum, size] = by_group_[groups_[static_cast<size_t>(count_)]];
      sum += term;
      ++size;
    }
    const double step = term - mean_;
    mean_ += step / ++count_;
    squares_ += step * (term - mean_);
  }
  Estimate estimate() const { return {mean_, MarginOfIndependentRows() * Widening()}; }
  bool IsSurelyPositive() const { return count_ > 1 && mean_ > estimate().margin; }

  // How much wider the cluster-robust margin is than that of independent rows. Terms that are all
  // the same cannot show it, and then each group counts as one row.
  double Widening() const {
    const auto groups = static_cast<double>(by_group_.size());
    if (groups < 2) return 1;
    if (squares_ == 0) return std::sqrt(count_ / groups);
    double squares = 0;
    for (const auto& [group, own] : by_group_)
      squares += std::pow(own.first - own.second * mean_, 2);
    const double margin =
        StudentsT(groups - 1) * std::sqrt(squares * groups / (groups - 1)) / count_;
    return std::max(margin / MarginOfIndependentRows(), 1.0);
  }

 private:
  double MarginOfIndependentRows() const {
    return count_ > 1 ? kZ * std::sqrt(squares_ / (count_ - 1) / count_) : 0;
  }

  Groups groups_;
  std::map<int64_t, std::pair<double, double>> by_group_;  // The sum and the count of its terms.
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

// The margin is that of a model that knows nothing.
std::optional<Estimate> AreaUnderCurve(std::span<const float> scores,
                                       std::span<const int32_t> labels, int32_t wanted,
                                       Groups groups) {
  const Ranking ranking({scores, labels}, wanted);
  const std::optional<double> area = ranking.AreaUnderRoc();
  if (!area) return std::nullopt;
  Mean share(groups);
  for (const int32_t label : labels) share.Add(label == wanted ? 1 : 0);
  const double pairs = ranking.positives() * ranking.negatives();
  return Estimate{*area, kZ * std::sqrt(static_cast<double>(labels.size() + 1) / 12 / pairs) *
                             share.Widening()};
}

std::optional<Estimate> MeanArea(std::span<const float> scores, std::span<const int32_t> labels,
                                 Groups groups) {
  const size_t classes = scores.size() / labels.size();
  Estimate sum;
  double count = 0;
  for (size_t c = classes == 2 ? 1 : 0; c < classes && classes <= kMostRankedClasses; ++c) {
    if (const std::optional<Estimate> area =
            AreaUnderCurve(scores, labels, static_cast<int32_t>(c), groups)) {
      sum = {sum.value + area->value, sum.margin + area->margin};
      ++count;
    }
  }
  return count > 0 ? std::optional(Estimate{sum.value / count, sum.margin / count}) : std::nullopt;
}

// Whether the predictions tell the higher half of the targets from the lower. No few rows decide
// that, however skewed the targets are.
bool RanksRows(std::span<const float> predictions, std::span<const double> targets, Groups groups) {
  if (targets.empty()) return false;
  std::vector<double> sorted(targets.begin(), targets.end());
  const auto median = sorted.begin() + (std::ssize(sorted) - 1) / 2;
  std::ranges::nth_element(sorted, median);
  std::vector<int32_t> halves;
  for (const double target : targets) halves.push_back(target > *median ? 0 : 1);
  const std::optional<Estimate> area = AreaUnderCurve(predictions, halves, 0, groups);
  return area && area->value - area->margin > 0.5;
}

std::optional<double> Fraction(int64_t part, int64_t whole) {
  return whole > 0 ? std::optional(static_cast<double>(part) / static_cast<double>(whole))
                   : std::nullopt;
}

}  // namespace

std::optional<double> ClassScorecard::Class::precision() const {
  return Fraction(right, predicted);
}
std::optional<double> ClassScorecard::Class::recall() const { return Fraction(right, rows); }

ClassScorecard ScoreClasses(std::span<const float> scores, std::span<const int32_t> labels,
                            const std::vector<std::string>& names, int32_t baseline_class,
                            Groups groups, std::span<const double> decision_weights,
                            std::optional<int32_t> positive) {
  const ClassAnswers answers{scores, labels};
  ClassScorecard card{
      .rows = std::ssize(labels), .baseline_class = baseline_class, .groups = CountGroups(groups)};
  for (const std::string& name : names) card.classes.push_back({name});
  Mean gain(groups), hits(groups), loss(groups);
  int64_t right = 0;
  for (size_t row = 0; row < labels.size(); ++row) {
    const int32_t predicted = BestOf(answers.ScoresOf(row), decision_weights);
    const int hit = predicted == labels[row] ? 1 : 0;
    ++card.confusion[{labels[row], predicted}];
    ++card.classes[labels[row]].rows;
    ++card.classes[predicted].predicted;
    card.classes[predicted].right += hit;
    right += hit;
    hits.Add(hit);
    loss.Add(LogLoss({answers.ScoresOf(row), labels.subspan(row, 1)}));
    gain.Add(hit - (labels[row] == baseline_class ? 1 : 0));
  }
  // Agresti and Coull's interval, which is not 0 wide for a perfect score.
  const double design_effect = std::pow(hits.Widening(), 2);
  const double count = static_cast<double>(card.rows) / design_effect + kZ * kZ;
  const double share = (static_cast<double>(right) / design_effect + kZ * kZ / 2) / count;
  card.accuracy = {Fraction(right, card.rows).value_or(0),
                   kZ * std::sqrt(share * (1 - share) / count)};
  card.positive = positive ? positive : PositiveClass(names, labels);
  const DecisionScores decisions = ScoreDecisions(answers, card.positive, decision_weights);
  card.balanced_accuracy = decisions.balanced_accuracy;
  card.f1 = decisions.f1;
  card.log_loss = loss.estimate();
  card.pr_auc = AveragePrecision(answers, card.positive);
  card.auc = MeanArea(scores, labels, groups);
  card.baseline = Fraction(card.classes[baseline_class].rows, card.rows).value_or(0);
  card.beats_baseline = gain.IsSurelyPositive();
  return card;
}

RegressionScorecard ScoreRegression(std::span<const float> predictions,
                                    std::span<const double> targets, double baseline_answer,
                                    Groups groups) {
  constexpr size_t kFewestRows = 5;
  Mean squared(groups), gain(groups), absolute, of_baseline, target;
  for (size_t row = 0; row < targets.size(); ++row) {
    const double error = predictions[row] - targets[row];
    const double plain = baseline_answer - targets[row];
    squared.Add(error * error);
    absolute.Add(std::abs(error));
    of_baseline.Add(plain * plain);
    gain.Add(plain * plain - error * error);
    target.Add(targets[row]);
  }
  const auto [mse, margin] = squared.estimate();
  const double variance =
      of_baseline.estimate().value - std::pow(baseline_answer - target.estimate().value, 2);
  const bool varies = target.estimate().margin > 0;
  // A few rows of a skewed target hold most of the gain, which then looks like luck however large
  // it is.
  const bool halves_error = targets.size() >= kFewestRows && 4 * mse < of_baseline.estimate().value;
  return {std::ssize(targets),
          {std::sqrt(mse), std::sqrt(mse + margin) - std::sqrt(mse)},
          absolute.estimate().value,
          varies ? std::optional(1 - mse / variance) : std::nullopt,
          baseline_answer,
          std::sqrt(of_baseline.estimate().value),
          gain.IsSurelyPositive() || halves_error,
          RanksRows(predictions, targets, groups),
          CountGroups(groups)};
}

}  // namespace lamina

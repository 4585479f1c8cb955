#include "sweep/ranking.h"

#include <cmath>
#include <numeric>
#include <tuple>

#include "train/early_stopping.h"

namespace lamina::sweep {
namespace {

Spread SpreadOver(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, count > 1 ? std::sqrt(squares / (count - 1)) : 0};
}

}  // namespace

RoundSummary SummarizeRound(const TrialPlan& plan, const Records& records, size_t settings,
                            int64_t divisor) {
  RoundSummary summary{settings, divisor};
  std::map<std::string, std::vector<double>> values;
  for (const Trial& trial : plan.TrialsOf(settings)) {
    const TrialRecord& record = records.at(trial.key);
    if (const ScoreValues* scores = record.ScoresAt(divisor)) {
      for (const auto& [name, value] : *scores) values[name].push_back(value);
    } else {
      ++(record.diverged() ? summary.diverged : summary.unfinished);
    }
  }
  for (const auto& [name, own] : values) summary.scores[name] = SpreadOver(own);
  return summary;
}

bool RanksAbove(const RoundSummary& a, const RoundSummary& b, const std::string& metric) {
  const auto order = [&](const RoundSummary& each) {
    const auto found = each.scores.find(metric);
    const double sign = HigherIsBetter(metric) ? -1 : 1;
    return std::tuple(each.diverged, each.unfinished > 0,
                      found == each.scores.end() ? HUGE_VAL : sign * found->second.mean,
                      each.settings);
  };
  return order(a) < order(b);
}

std::vector<int64_t> RoundsFor(int64_t settings, int halving) {
  constexpr size_t kMostRounds = 4;
  std::vector<int64_t> divisors{1};
  while (halving > 1 && divisors.size() < kMostRounds && divisors[0] * halving <= settings)
    divisors.insert(divisors.begin(), divisors[0] * halving);
  return divisors;
}

}  // namespace lamina::sweep

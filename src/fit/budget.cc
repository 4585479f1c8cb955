#include "fit/budget.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace lamina::fit {
namespace {

struct Limits {
  double work;  // For 10,000 rows. It grows with the square root of their number.
  double fewest_trials;
  int most_members;
  double most_params;
};

// By Effort. A core does about 1.5e10 units of work in a second.
constexpr std::array<Limits, 3> kLimits{
    {{3.5e10, 5, 3, 1e6}, {1.6e11, 8, 8, 1.5e6}, {1.5e12, 40, 32, 2e7}}};

}  // namespace

double ParamsOf(const Problem& problem, const Network& network, int64_t features) {
  int64_t outputs = 0;
  for (const Target& target : problem.targets) outputs += OutputsFor(target.found);
  return static_cast<double>(network.width *
                             (features + int64_t{network.depth - 1} * network.width + outputs));
}

// An update counts as some more rows, and an activation as some more weights.
double WorkOf(const Problem& problem, const Network& network, int64_t features, int64_t rows) {
  constexpr double kUpdateRows = 24;
  constexpr double kWeightsAnActivation = 20;
  const auto inputs = static_cast<double>(features);
  const double hidden = network.depth * network.width * (network.batch_norm ? 2 : 1);
  const double weights = ParamsOf(problem, network, features) -
                         (network.gate_decay > 0 ? 0 : inputs * network.width / 3);
  const auto batch = static_cast<double>(problem.batch);
  return static_cast<double>(StepsOf(network, rows, problem.batch)) *
         (weights * (batch + kUpdateRows) + kWeightsAnActivation * (inputs + hidden) * batch);
}

Budget::Budget(const Problem& problem, Stopwatch since_start)
    : time_limit_(problem.request.time_limit), since_start_(since_start) {
  const Limits& limits = kLimits[static_cast<size_t>(problem.request.effort)];
  total_ = limits.work * std::sqrt(static_cast<double>(problem.all_rows) / 10'000) *
           std::max(problem.request.folds / 2.0, 1.0);
  fewest_trials_ = limits.fewest_trials;
  most_members_ = limits.most_members;
  most_params_ = limits.most_params;
}

void Budget::AllowFor(double trial) { total_ = std::max(total_, fewest_trials_ * trial); }

void Budget::Spend(double work, double seconds) {
  spent_ += work;
  seconds_ += seconds;
}

// Part of the time is kept for scoring and for writing.
double Budget::left() const {
  constexpr double kShareForTraining = 0.8;
  if (!time_limit_ || seconds_ == 0) return total_ - spent_;
  const double seconds = kShareForTraining * *time_limit_ - since_start_.seconds();
  return std::min(total_ - spent_, seconds * spent_ / seconds_);
}

}  // namespace lamina::fit

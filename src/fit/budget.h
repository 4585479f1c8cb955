// How much training `fit` may do. It is counted in work and not by the clock, so that a run is
// repeatable, unless it has a time limit.
#pragma once

#include <cstdint>
#include <optional>

#include "base/stopwatch.h"
#include "fit/hyperparameters.h"

namespace lamina::fit {

double ParamsOf(const Problem& problem, const Network& network, int64_t features);

// Of training on that many rows, in multiply-adds of the forward pass or what takes as long.
double WorkOf(const Problem& problem, const Network& network, int64_t features, int64_t rows);

class Budget {
 public:
  // `since_start` is the clock of the time limit.
  Budget(const Problem& problem, Stopwatch since_start);

  // Raises the total if it would not cover a few trials of that work.
  void AllowFor(double trial);
  void Spend(double work, double seconds);

  double spent() const { return spent_; }
  double left() const;
  int most_members() const { return most_members_; }
  double most_params() const { return most_params_; }

 private:
  std::optional<double> time_limit_;
  Stopwatch since_start_;
  double total_;
  double fewest_trials_;
  int most_members_;
  double most_params_;
  double spent_ = 0;
  double seconds_ = 0;
};

}  // namespace lamina::fit

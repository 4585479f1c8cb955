#pragma once

#include <map>
#include <string>
#include <vector>

#include "sweep/journal.h"

namespace lamina::sweep {

struct Spread {
  double mean;
  double deviation;  // The sample standard deviation, or 0 of one value.
};

// How one of the settings did in a round, over its seeds and folds.
struct RoundSummary {
  bool succeeded() const { return diverged == 0 && unfinished == 0; }

  size_t settings;
  int64_t divisor;
  int64_t diverged = 0;
  int64_t unfinished = 0;
  std::map<std::string, Spread> scores{};  // Of the other trials.
};

// By the key of each trial.
using Records = std::map<std::string, TrialRecord>;

RoundSummary SummarizeRound(const TrialPlan& plan, const Records& records, size_t settings,
                            int64_t divisor);

// Settings of which a trial has diverged or is unfinished come after all others, and ties go to the
// earlier settings.
bool RanksAbove(const RoundSummary& a, const RoundSummary& b, const std::string& metric);

// The divisors of the rounds, which end in 1. Successive halving starts at most three rounds before
// the last, since the first few steps say little of how a run will end.
std::vector<int64_t> RoundsFor(int64_t settings, int halving);

}  // namespace lamina::sweep

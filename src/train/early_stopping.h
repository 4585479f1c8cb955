#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "lamina/driver.h"
#include "net/params.h"

namespace lamina {

// The scores of a classifier that no layer reports, since they are no means over rows. Validation
// computes them if early stopping watches one.
inline constexpr std::array<std::string_view, 4> kWholeSetScores{"auc", "pr_auc", "f1",
                                                                 "balanced_accuracy"};

inline bool IsWholeSetScore(std::string_view score) {
  return std::ranges::count(kWholeSetScores, score) > 0;
}
inline bool HigherIsBetter(const std::string& score) {
  return score.ends_with("accuracy") || score.ends_with("iou") || score.ends_with("dice") ||
         IsWholeSetScore(score);
}

// The best validation so far, and the params that had it.
struct BestSoFar {
  std::optional<int64_t> step;
  double score = 0;
  int64_t validations_since = 0;  // Since the last improvement of more than min_delta.
  NamedBlobs params;

  void Consider(const EarlyStoppingProto& conf, int64_t at_step, const Scores& scores,
                const ParamStore& current);
  bool OutOfPatience(const EarlyStoppingProto& conf) const {
    return validations_since >= conf.patience();
  }
};

}  // namespace lamina

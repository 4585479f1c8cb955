#pragma once

#include <cstdint>
#include <optional>

#include "lamina/driver.h"
#include "net/params.h"

namespace lamina {

inline bool HigherIsBetter(const std::string& score) { return score.ends_with("accuracy"); }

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

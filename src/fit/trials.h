// Nets that have been trained without some rows, and what they answer for those.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/data_cache.h"
#include "fit/hyperparameters.h"
#include "fit/job_text.h"

namespace lamina::fit {

struct Candidate {
  Encoding encoding;
  Network network;

  bool operator==(const Candidate&) const = default;
};

struct Trial : Candidate {
  int64_t features;
  Answers answers{};  // With logits, divided by the temperatures. Empty if it diverged.
  std::vector<double> temperatures{};
  double error = HUGE_VAL;  // As Judge gives it.
  double score = NAN;       // By the first target's metric.

  MemberSettings AsMember() const { return {network, temperatures}; }
};

struct Verdict {
  double error;  // The mean logarithm of the targets' errors, so a difference is a relative one.
  double score;
  std::vector<Calibration> calibrations;
};
// Of answers that have logits, once they are calibrated.
Verdict Judge(const Problem& problem, Answers answers);

// Of their errors, from the differences between their losses on the same rows.
double StandardErrorOfDifference(const Trial& first, const Trial& second);

// Why a net cannot be trained and validated with that split, or nothing.
std::optional<std::string> WhyUnusable(const TableData& data, const TableSplitProto& split);

class Validator {
 public:
  // `problem` and `data` must outlast it.
  Validator(const Problem& problem, const TableData& data);

  int folds() const { return static_cast<int>(folds_.size()); }
  int64_t training_rows() const { return folds_[0].count; }
  // Trains each on every fold.
  void Run(std::span<Trial> trials);

 private:
  const Problem& problem_;
  const TableData& data_;
  std::vector<TrainingRows> folds_;
  DataCache cache_;
};

}  // namespace lamina::fit

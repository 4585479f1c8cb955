#pragma once

#include <string>

#include "cli/flags.h"
#include "cli/table_flags.h"
#include "fit/problem.h"

namespace lamina::cli {

// The arguments of `fit`.
class FitFlags {
 public:
  void Declare(Arguments& arguments);
  // Applies those that hold for the process, and returns the rest.
  fit::FitRequest Apply();
  bool json() const { return flags_.json; }

 private:
  void DeclareGoal(Arguments& arguments);
  void AddGoal(fit::FitRequest& request) const;
  void TakeAsImages();
  TableProto Settings(uint64_t seed) const;
  double TestShare() const;

  RunFlags flags_;
  TableFlags table_;
  std::string metric_, loss_, class_weight_, quantiles_, effort_, time_limit_;
  std::string path_, from_, weight_, folds_, task_, test_path_, test_share_, by_time_, by_group_,
      workspace_;
  std::string seed_ = "0";
  std::vector<std::string> targets_, drop_, kinds_;
  bool exact_labels_ = false;
};

}  // namespace lamina::cli

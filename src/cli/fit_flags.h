#pragma once

#include <string>

#include "cli/command.h"
#include "fit/problem.h"

namespace lamina::cli {

// The flags that say what `fit` optimises, and how hard it tries.
class GoalFlags {
 public:
  void Declare(Arguments& arguments);
  void AddTo(fit::FitRequest& request) const;

 private:
  std::string metric_, loss_, class_weight_, quantiles_, effort_, time_limit_;
};

// -1, which no flag takes, unless all of the text is a finite number.
double NumberIn(const std::string& text);

}  // namespace lamina::cli

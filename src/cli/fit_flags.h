#pragma once

#include <string>
#include <string_view>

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

// NaN unless all of the text is a number.
double NumberOrNan(std::string_view text);

}  // namespace lamina::cli

#pragma once

#include <string>
#include <vector>

#include "fit/evaluation.h"
#include "fit/test_rows.h"
#include "report/curves.h"

namespace lamina::fit {

struct FitReport {
  std::string name{};
  std::string method{};  // How the model was scored, and what it has learned from.
  TextTable columns{};   // Empty for a fine-tuned model, which also has no trials.
  std::vector<std::string> warnings{};
  TextTable trials{};
  std::string job{};
  Curves curves{};

  // These three are empty if no rows were held out.
  Evaluation evaluation{};
  Answers answers{};
  std::vector<TextTable> mistakes{};
};

std::string ToHtml(const FitReport& report);

}  // namespace lamina::fit

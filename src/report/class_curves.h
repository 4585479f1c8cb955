#pragma once

#include <optional>

#include "report/plot.h"
#include "report/ranking.h"

namespace lamina {

struct ClassCurves {
  html::Points roc{}, precision_recall{};
  html::Points calibration{};  // Of each bin: the mean probability, and how often it came true.
  double prevalence = 0;
};

// Of the positive class, or without one of all classes pooled. Nothing if all rows have one class.
std::optional<ClassCurves> CurvesOf(const ClassAnswers& answers, std::optional<int32_t> positive);

}  // namespace lamina

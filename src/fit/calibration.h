// Corrections that validation rows show a model to need.
#pragma once

#include <vector>

#include "fit/problem.h"

namespace lamina::fit {

struct Calibration {
  double temperature = 1;                  // Divides the logits.
  std::vector<double> decision_weights{};  // Empty if the likeliest class is predicted.
  std::vector<double> quantile_shifts{};   // In the target's units.
};

// Replaces probabilities by logits, from which the class weights have been taken out. Those can be
// averaged as an ensemble does it.
void ToLogits(const Target& target, TargetAnswers& answers);

// Finds the calibration of answers that have logits, and applies it. They then have probabilities.
Calibration Calibrate(const Target& target, TargetAnswers& answers,
                      std::span<const double> weights);

// Of two classes: the probability from which that one is predicted.
double ThresholdOf(std::span<const double> decision_weights, int32_t of_class);

}  // namespace lamina::fit

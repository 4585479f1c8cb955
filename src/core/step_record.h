#pragma once

#include "lamina/step.h"

namespace lamina {

// The StepInfo that the engine really hands out: it goes on with what only updaters need. The host
// works these out ahead, so that a schedule is ordinary host code.
struct StepRecord : StepInfo {
  double learning_rate = 0;
  double first_correction = 1;   // 1 / (1 - beta1^t), for Adam and its kin.
  double second_correction = 1;  // 1 / sqrt(1 - beta2^t)
  // The alpha and beta of a matrix product that adds its result straight to the weights.
  float minus_rate = 0;
  float one = 1;
};

}  // namespace lamina

#pragma once

#include "lamina/step.h"

namespace lamina {

// The StepInfo that the engine really hands out: it goes on with what only it needs. The host
// works these out ahead, so that a schedule is ordinary host code.
struct StepRecord : StepInfo {
  double learning_rate = 0;
  double first_correction = 1;   // 1 / (1 - beta1^t), for Adam and its kin.
  double second_correction = 1;  // 1 / sqrt(1 - beta2^t)
  // The alpha and beta of a matrix product that adds its result straight to the weights.
  float minus_rate = 0;
  float one = 1;

  // See BatchSplit. A rank that gets no rows runs on one of another's, and its shares are 0.
  int64_t micro_batch = 0;
  int64_t rows_in_micro_batch = 0;     // Of all ranks.
  double fraction_of_micro_batch = 1;  // `rows` over those.
  double fraction_of_step = 1;
};

LAMINA_HOST_DEVICE inline const StepRecord& RecordOf(const StepInfo& step) {
  return static_cast<const StepRecord&>(step);
}

}  // namespace lamina

#pragma once

#include "lamina/step.h"

namespace lamina {

// The StepInfo that the engine really passes to layers, extended with the fields that only the
// engine needs. The host computes these ahead of time, so that a schedule is ordinary host code.
struct StepRecord : StepInfo {
  double learning_rate = 0;
  double first_correction = 1;   //  1 / (1 - beta1^t), for Adam and its variants.
  double second_correction = 1;  // 1 / sqrt(1 - beta2^t)
  // The alpha and beta of a GEMM that adds its result straight to the weights.
  float minus_rate = 0;
  float one = 1;

  // See BatchSplit. A rank whose shard is empty runs on one row of another rank's, with both
  // fractions set to 0.
  int64_t micro_batch = 0;
  int64_t rows_in_micro_batch = 0;     // Summed over all ranks.
  double fraction_of_micro_batch = 1;  // `rows` / rows_in_micro_batch
  double fraction_of_step = 1;

  int64_t update = 1;  // Which of the optimizer's updates this step makes, counted from 1.
};

LAMINA_HOST_DEVICE inline const StepRecord& RecordOf(const StepInfo& step) {
  return static_cast<const StepRecord&>(step);
}

}  // namespace lamina

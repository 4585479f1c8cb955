#pragma once

#include "ops/kernel.h"
#include "runtime/step_record.h"

namespace lamina {

// One step of an exponential moving average. The first update sets it to the values.
struct AverageOp {
  static constexpr const char* kName = "average";

  double decay;
  bool warmup;  // As in EMAProto.
  const StepRecord* step;
  const Blob& values;
  const Blob& average;

  const Blob& key() const { return average; }
};

}  // namespace lamina

#pragma once

#include "lamina/random.h"
#include "lamina/step.h"
#include "ops/kernel.h"

namespace lamina {

// Zeroes each element with the chance `ratio`, and divides the rest by 1 - ratio.
struct DropoutOp {
  static constexpr const char* kName = "dropout";

  Random random;  // It is forked by the step.
  const StepInfo* step;
  double ratio;
  const Blob& x;
  const Blob& y;
  const Blob& addend = NoBlob();  // It is added to the result.

  const Blob& key() const { return y; }
};

}  // namespace lamina

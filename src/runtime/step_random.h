#pragma once

#include "lamina/random.h"
#include "lamina/step.h"

namespace lamina {

// A layer's draws in one step, `width` for each row. A row gets the same however the batch is
// divided.
LAMINA_HOST_DEVICE inline Random DrawsOf(Random random, const StepInfo& step, int64_t width) {
  return random.Fork(step.step).From(step.first_row * width);
}

}  // namespace lamina

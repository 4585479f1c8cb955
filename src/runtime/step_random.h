#pragma once

#include "lamina/random.h"
#include "lamina/step.h"

namespace lamina {

// A layer's random numbers for one step, `width` for each row. A row gets the same numbers however
// the batch is sharded.
LAMINA_HOST_DEVICE inline Random DrawsOf(Random random, const StepInfo& step, int64_t width) {
  return random.Fork(step.step).From(step.first_row * width);
}

}  // namespace lamina

#pragma once

#include "net/plan.h"

namespace lamina {

// Warns of a loss that reads the wrong kind of scores: probabilities where it applies its own
// softmax or sigmoid, or anything but log-probabilities where it expects those.
void WarnOfMismatchedLosses(const Plan& plan);

}  // namespace lamina

#pragma once

#include "lamina/job.h"

namespace lamina {

// Turns each `store_conf { array { ... } }` into an input layer that follows the one it is written
// in, and that takes the same rows in each batch.
void ExpandNamedArrays(Job& job);

}  // namespace lamina

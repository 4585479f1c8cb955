#pragma once

#include "lamina/job.h"

namespace lamina {

// Checks all that needs no shapes: required fields, ranges, and fields that contradict each other.
// Returns the job with its paths made absolute, and its plugins loaded.
Job Validated(Job job);

}  // namespace lamina

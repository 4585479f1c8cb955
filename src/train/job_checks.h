#pragma once

#include "train/planned_job.h"

namespace lamina {

// The checks that need a job's nets planned: that there is something to train, something to stop
// early by, and so on. Throws Error, or warns of what is only suspicious.
void CheckNetsSuitJob(const PlannedJob& planned);

}  // namespace lamina

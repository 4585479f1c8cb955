#pragma once

#include "lamina/job.h"
#include "net/params.h"

namespace lamina {

// Overwrites params from the job's `checkpoint_path` files, by name, and logs what was loaded.
void LoadWeights(const Job& job, const ParamStore& params);
// The same checks, with nothing loaded.
void CheckWeights(const Job& job, const ParamStore& params);

}  // namespace lamina

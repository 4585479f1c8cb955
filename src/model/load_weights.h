// Starting from the tensors of other files.
#pragma once

#include <optional>
#include <string>

#include "lamina/job.h"
#include "net/params.h"

namespace lamina {

// Overwrites params from the job's `checkpoint_path` files, by name, and logs what was loaded.
void LoadWeights(const Job& job, const ParamStore& params);
// The same checks, with nothing loaded.
void CheckWeights(const Job& job, const ParamStore& params);

// What differs between the characters or the classes of two models' jobs, if anything does.
std::optional<std::string> ChangeOfLabels(const JobProto& then, const JobProto& now);

}  // namespace lamina

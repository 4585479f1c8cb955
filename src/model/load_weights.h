// Starting from the tensors of other files.
#pragma once

#include <optional>
#include <string>

#include "lamina/job.h"
#include "net/params.h"

namespace lamina {

// Gives every param its first values. They come from the job's `checkpoint_path` files, by name,
// and it logs what was loaded. Only the others are drawn, which for a large model takes seconds.
void LoadWeights(const Job& job, const ParamStore& params);
// The same checks, with nothing loaded.
void CheckWeights(const Job& job, const ParamStore& params);

// What differs between the characters or the classes of two models' jobs, if anything does.
std::optional<std::string> ChangeOfLabels(const JobProto& then, const JobProto& now);

}  // namespace lamina

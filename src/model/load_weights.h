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

// A text job that starts from one of Lamina's text models takes its ids too, unless it has its own.
void InheritVocabulary(Job& job);
// The same for how a table is encoded, unless the job has reset_mismatched.
void InheritTableFindings(Job& job);
// What differs between the characters or the classes of two models' jobs, if anything does.
std::optional<std::string> ChangeOfLabels(const JobProto& then, const JobProto& now);

}  // namespace lamina

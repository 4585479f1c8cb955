// A job that goes on from a model must read its data as that model did.
#pragma once

#include <filesystem>
#include <vector>

#include "lamina/job.h"

namespace lamina {

// Takes what the job leaves open from the models in its `checkpoint_path`: a text's tokenizer
// or the ids of its characters and, unless it has `reset_mismatched`, a table's encoding and the
// rules for images.
void InheritFromWeights(Job& job);
// Only the rules for images.
void InheritImageRules(Job& job);

// For a run that resumes from these checkpoints. If it began under earlier reading rules, the job
// takes those.
void InheritReadingRules(Job& job, const std::vector<std::filesystem::path>& checkpoints);

}  // namespace lamina

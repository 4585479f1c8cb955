// An ensemble's checkpoint is its model, with all that resuming needs of each member.
#pragma once

#include <map>
#include <string>

#include "model/model_file.h"

namespace lamina {

// Members by their numbers.
struct EnsembleState {
  std::map<int, ModelFile> members{};        // Their models, or their checkpoints.
  std::map<int, std::string> divergences{};  // Of those that are left out.
  int64_t metric_lines = 0;
};

// One model of all the members. Its step is the latest of theirs.
ModelFile JoinModels(const std::map<int, ModelFile>& members, EnsembleProto::Average average);
ModelFile JoinCheckpoints(const EnsembleState& state, EnsembleProto::Average average);
// Throws Error unless JoinCheckpoints made the file.
EnsembleState SplitCheckpoint(const ModelFile& file);

}  // namespace lamina

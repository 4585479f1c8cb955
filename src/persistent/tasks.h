#pragma once

#include <vector>

#include "persistent/program.h"

namespace lamina::persistent {

// Cuts the program's instructions into tasks, and gives each warp of the team its list of them.
// `phases` has the instructions of each phase.
void AssignTasks(Program& program, const std::vector<std::vector<int>>& phases, int batch);

}  // namespace lamina::persistent

#pragma once

#include "formula/program.h"

namespace lamina::formula {

// In `program`, each value has a register of its own. This renumbers them, so that a register is
// used again once its value is dead. Throws Error if it needs more than kMostRegisters.
void AllocateRegisters(Program& program);

}  // namespace lamina::formula

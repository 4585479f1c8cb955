#pragma once

#include "layers/formula/definition.h"
#include "layers/lowerable.h"

namespace lamina {

// Describes a layer or a loss to the persistent kernel by its formula.
Lowerable::Lowered LowerFormula(const Formula& formula, persistent::Builder& net,
                                const Lowerable::Operands& layer);

}  // namespace lamina

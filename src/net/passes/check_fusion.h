// A fusion rule may come from a plugin, so the planner holds it to what lamina/fusion.h promises.
#pragma once

#include <string>

#include "lamina/fusion.h"
#include "net/plan.h"

namespace lamina {

// What the rule makes of the chain, or nothing if that cannot compute in the chain's type. Throws
// Error, with the rule's name, if the rule throws or its answer is impossible.
Fusion::Replacement CheckedMatch(const Fusion& rule, const std::string& name, const Chain& chain);

// Throws Error unless what `fused` has declared fits the tensors and params of the layers that it
// replaces, which end with `last`.
void CheckReplacement(const Plan& plan, const Node& fused, const Node& last);

}  // namespace lamina

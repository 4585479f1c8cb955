#pragma once

#include <string>
#include <vector>

#include "ops/update_rule.h"

namespace lamina {

class UpdaterProto;

// The element-wise rule that the settings name, without their clipping. Throws Error if they name
// none, and warns, after `place`, of those that it does not read.
UpdateRule ReadRule(const UpdaterProto& conf, const std::string& place);

// The names of the buffers that the rule keeps, in the order in which the kernels take them.
std::vector<std::string> StateNamesOf(UpdateRule::Kind kind);

}  // namespace lamina

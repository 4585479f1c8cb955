#pragma once

#include <string>
#include <vector>

#include "lamina/job.h"

namespace lamina {

// Warns of each override, as given to Job::Set, that changes only layers outside the train net. One
// that names its net, as in "layer.data@test", or that only names a file, is taken to be meant.
void WarnOfOverridesOutsideTraining(const Job& job, const std::vector<std::string>& overrides);

}  // namespace lamina

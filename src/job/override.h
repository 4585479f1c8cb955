#pragma once

#include <string>
#include <vector>

#include "lamina/job.pb.h"

namespace lamina {

// Carries out "dotted.path=value", and returns the paths of the fields that it replaced.
//
// Layers and params are picked by name, and params also by position from 0; "data@test" picks only
// the layer of that name in the test net. A list is "a,b" or "[a, b]". An empty value clears.
std::vector<std::string> Override(JobProto& job, const std::string& assignment);

}  // namespace lamina

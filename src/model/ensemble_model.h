// An ensemble's model is an ordinary one. Its net has each member's layers, and their mean.
#pragma once

#include <map>
#include <string>

#include "lamina/job.h"

namespace lamina {

// From the members' model jobs, by their numbers. It has the first one's inputs and losses. Throws
// Error unless all read their data alike.
Job EnsembleModelJob(const std::map<int, Job>& members, EnsembleProto::Average average);

}  // namespace lamina

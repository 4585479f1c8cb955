#pragma once

#include <string>
#include <vector>

#include "lamina/job.h"
#include "runtime/ranks.h"

namespace lamina {

// The cards that `asked` lists, as in TrainOptions, or if that is empty, the job.
std::vector<int> NamedGpus(const Job& job, const std::string& asked);

// The ranks that a job needs for its cards, when nothing else says how many.
int RanksForGpus(const Job& job, const std::string& asked);

// A machine's ranks take the named cards in turn, or else all that they see. It also records the
// choice in the job, since a flag beats what the job says.
Device& ChooseDevice(Job& job, const std::string& asked, const Ranks& ranks);

}  // namespace lamina

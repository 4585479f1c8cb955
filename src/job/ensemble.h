#pragma once

#include <cstdint>
#include <vector>

#include "lamina/job.h"

namespace lamina {

// The seed that decides which rows are held out for validation.
inline uint64_t SplitSeed(const JobProto& job) {
  return job.has_split_seed() ? job.split_seed() : job.seed();
}

// The job of each member of the job's ensemble, or the job alone if it has none. Throws Error if a
// member's settings are wrong.
std::vector<Job> MemberJobs(const Job& job);

// What the names of a member's layers and params start with in the ensemble's model.
std::string MemberPrefix(int member);

}  // namespace lamina

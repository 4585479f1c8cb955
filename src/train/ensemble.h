#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lamina/driver.h"
#include "train/member_group.h"

namespace lamina {

// The members of a job's ensemble, planned to run side by side, or the job alone if it has none.
// Throws Error, naming the member, if one is wrong or if they do not fit the device together.
std::vector<std::unique_ptr<Member>> PlanMembers(const Job& job, MemberGroup& group);
// A request for a MemberGroup of them.
PlanRequest WithMembersOf(const Job& job, PlanRequest request);

// As Train, for a job that has an ensemble.
TrainResult TrainEnsemble(const Job& job, const std::string& job_text, const TrainOptions& options,
                          Ranks& ranks);

}  // namespace lamina

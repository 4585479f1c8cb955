#pragma once

#include <string>

#include "lamina/driver.h"
#include "runtime/ranks.h"

namespace lamina {

// As Train. If `job_text` is not empty, the workspace's job.conf is that, comments and all. Of
// several ranks, only the first has the paths in its result.
TrainResult TrainFromText(const Job& job, const std::string& job_text, const TrainOptions& options,
                          Ranks& ranks = Ranks::Alone());

}  // namespace lamina

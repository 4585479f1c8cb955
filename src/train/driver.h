#pragma once

#include <string>

#include "lamina/driver.h"

namespace lamina {

// As Train. If `job_text` is not empty, the workspace's job.conf is that, comments and all.
TrainResult TrainFromText(const Job& job, const std::string& job_text, const TrainOptions& options);

}  // namespace lamina

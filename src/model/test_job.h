#pragma once

#include "lamina/driver.h"

namespace lamina {

// Runs a job's test net alone, for its test_steps, on the params of its checkpoint_path. `device`
// is as in TrainOptions.
Scores TestJob(const Job& job, const std::string& device);

}  // namespace lamina

#pragma once

#include <filesystem>

#include "lamina/job.h"

namespace lamina {

// If the run in `workspace` read its table under earlier rules, returns a job that goes on with
// that run's columns and rules. Otherwise returns the job unchanged.
Job ResumingEarlierTable(Job job, const std::filesystem::path& workspace);

}  // namespace lamina

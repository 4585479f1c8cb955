#pragma once

#include "lamina/job.h"

namespace lamina {

// If the newest checkpoint in the job's workspace is SINGA's, returns a job that starts from it,
// and clears `resume`, since for Lamina that is a new run. Otherwise returns the job unchanged.
Job ResumingSingasRun(Job job, const std::filesystem::path& workspace, bool& resume);

}  // namespace lamina

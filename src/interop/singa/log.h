#pragma once

#include <string>
#include <vector>

#include "lamina/driver.h"

namespace lamina {

// The lines that SINGA 0.3 printed for a report. `job` is as it was written, and `step` is SINGA's:
// for training, the number of the batch that has just been trained on.
std::vector<std::string> SingaLines(const JobProto& job, Phase phase, int64_t step,
                                    const Scores& scores);

}  // namespace lamina

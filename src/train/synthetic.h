#pragma once

#include <vector>

#include "lamina/data_reader.h"
#include "lamina/job.h"

namespace lamina {

// Random rows, and labels that suit the losses, for each input layer of the job's train net. A
// layer's shape is its file's if that can be opened, and else its store_conf's.
// By default there are as many rows as a small data set has, so that caches see what they would.
// They are rounded to whole batches.
std::vector<Dataset> SyntheticData(const Job& job, int64_t wanted_rows = 61440);

}  // namespace lamina

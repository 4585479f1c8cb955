#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/data_cache.h"
#include "model/model_file.h"
#include "report/curves.h"

namespace lamina::fit {

// Trains the jobs side by side, as many at a time as the device has room for, and writes nothing. A
// job that diverges has no model. `curves` gets the means of the jobs' scores.
std::vector<std::optional<ModelFile>> TrainInMemory(const std::vector<Job>& jobs,
                                                    const std::string& device, DataCache& cache,
                                                    Curves* curves = nullptr);

}  // namespace lamina::fit

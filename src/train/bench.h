#pragma once

#include <string>
#include <utility>
#include <vector>

#include "train/planned_job.h"

namespace lamina {

struct StepTimes {
  double median_us = 0;
  double least_us = 0;
  double most_us = 0;
  // Each op, timed alone. They need not add up to the step: alone, an op finds its data in cache.
  std::vector<std::pair<std::string, double>> ops_us;
};

// Times the step that Train runs, of one job or of an ensemble's members. They must be allocated.
StepTimes TimeSteps(const std::vector<const PlannedJob*>& members, bool each_op);

}  // namespace lamina

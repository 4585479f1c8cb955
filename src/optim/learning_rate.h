#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "lamina/job.h"
#include "lamina/schedule.h"

namespace lamina {

// The job's schedule, after its warm-up.
class LearningRate {
 public:
  // Throws Error if the settings are wrong.
  LearningRate(const Job& job, int64_t total_steps);

  double At(int64_t step) const;

 private:
  std::unique_ptr<Schedule> schedule_;
  std::string place_;
  int64_t warmup_steps_;
  double warmup_target_;
};

}  // namespace lamina

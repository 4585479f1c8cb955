#pragma once

#include <cstdint>
#include <string_view>

#include "lamina/registry.h"

namespace lamina {

class LearningRateProto;

// The learning rate as a function of the step. The engine applies the warm-up.
class Schedule : public Component {
 public:
  static constexpr std::string_view kFamily = "schedule";

  // Throws Error if the settings are wrong. The run has `total_steps` steps.
  virtual void Setup(const LearningRateProto& conf, int64_t total_steps) = 0;
  virtual double Rate(int64_t step) const = 0;
};

}  // namespace lamina

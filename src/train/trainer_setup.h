#pragma once

#include <map>
#include <vector>

#include "train/training_loop.h"

namespace lamina {

// What Train and the commands add to a Trainer's options.
struct TrainerSetup {
  Ranks* ranks = &Ranks::Alone();
  std::map<Phase, std::vector<Dataset>> data{};  // For all of a net's input layers, in order.
  TrainingListeners listeners{};
};

}  // namespace lamina

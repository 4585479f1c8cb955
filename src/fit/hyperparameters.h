#pragma once

#include <string>
#include <vector>

#include "lamina/job.h"

namespace lamina {

// What stays the same whichever net is tried.
struct Problem {
  std::string name;
  std::string path;
  std::string test_path;  // Empty if the table's own split gives the test rows.
  std::string workspace;
  TableProto table;
  uint64_t seed = 0;
  int64_t rows = 0;     // For training and validation.
  int64_t classes = 0;  // 0 for a regression.
  bool streams = false;
};

struct Hyperparameters {
  int bins = 0;
  std::vector<int> widths{};
  double dropout = 0;
  double rate = 0;
  double decay = 0;
  int64_t batch = 0;
  int64_t steps = 0;
  int ensemble_size = 1;
};

// "256-128, 32 bins, dropout 0.1, 400 steps"
std::string Describe(const Hyperparameters& settings);

// A job file, with comments that say what to change.
std::string JobText(const Problem& problem, const Hyperparameters& settings);

}  // namespace lamina

#pragma once

#include <functional>

#include "fit/hyperparameters.h"

namespace lamina {

// Tries a few recipes on validation rows, and returns the best, with as many members as the table's
// size allows. The work is bounded by counts and not by the clock, so that it repeats. `features`
// gives the width of a row for a number of bins.
Hyperparameters ChooseHyperparameters(const Problem& problem,
                                      const std::function<int64_t(int)>& features,
                                      const std::string& device);

}  // namespace lamina

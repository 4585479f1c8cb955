#pragma once

#include <functional>

#include "fit/hyperparameters.h"

namespace lamina {

// Tries a few sets of hyperparameters on validation rows, and returns the best, with as large an
// ensemble as the table's size allows. The work is bounded by counts and not by the clock, so that
// the search is repeatable. `features` gives the width of a row for a number of bins.
Hyperparameters ChooseHyperparameters(const Problem& problem,
                                      const std::function<int64_t(int)>& features,
                                      const std::string& device);

}  // namespace lamina

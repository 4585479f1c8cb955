#pragma once

#include "net/plan.h"

namespace lamina {

// Whether the layer picks one class for each label, as a softmax loss does. A layer that gives each
// yes-or-no label a score of its own does not.
bool PicksOneClass(const Node& node);

// Whether it is a loss that compares each value with a target and reports their RMSE.
bool IsRegressionLoss(const Node& node);

}  // namespace lamina

#pragma once

#include "model/prediction.h"
#include "net/plan.h"

namespace lamina {

// Applies the registered Folding rules to a net that only predicts. A layer whose work they take
// over becomes a view.
void FoldLayers(Prediction& prediction, NamedBlobs& tensors, const PlanOptions& options);

}  // namespace lamina

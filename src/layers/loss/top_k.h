// Top-k accuracy, for the layers that compare a row of scores with a class label.
#pragma once

#include <cstdint>

#include "lamina/layer.h"

namespace lamina {

// Checks that the sources are scores and class labels, and that k suits them.
void SetupTopK(SetupContext& net, int k);

// Adds to `accuracy` the real rows, and how many of them have their label among the k best scores.
void CountTopK(const Pass& pass, int k, Metric* accuracy);

}  // namespace lamina

// Reverse-mode differentiation. At a kink, the gradient is the one that PyTorch gives.
#pragma once

#include <vector>

#include "formula/graph.h"

namespace lamina::formula {

// The gradient for each of `inputs`, given `seed`, the gradient of `result`. The seed must have a
// row for each of the batch. So does each gradient: a source's has the source's extents, and a
// param's is a term that has yet to be summed to the param's extents.
std::vector<Value> Gradients(Value result, Value seed, const std::vector<Value>& inputs);

}  // namespace lamina::formula

// The parts that the losses' formulas share. In each, x is source 0, y is source 1, and a third
// source has a weight for each row or each target. The loss is then the mean of weight times loss.
#pragma once

#include <optional>

#include "lamina/layer.h"
#include "layers/formula/definition.h"

namespace lamina {

class SoftmaxLossProto;

// Makes a loss of a formula in x and y, whose expression ends in a statement that sets `loss`.
// `targets` is the shape under which it sees a row of y.
Formula AsLoss(Formula formula, SetupContext& net, const Shape& targets, double scale);

// The same, where y has a number for each of x. Throws Error if it has not.
Formula AsLossOfValues(Formula formula, SetupContext& net, double scale);

// The same for scores before a sigmoid, with accuracy. The expression finds the targets in t. They
// are y, or one-hot along axis 1 if y holds class numbers.
Formula AsLossOfLogits(Formula formula, SetupContext& net, double scale, double smoothing);

// Cross-entropy with soft or one-hot targets, or with row weights. Nothing if the layer has
// neither.
enum class ClassInput { kLogits, kLogProbabilities, kOnlyAccuracy };
std::optional<Formula> CrossEntropyFormula(const SoftmaxLossProto& conf, SetupContext& net,
                                           ClassInput input);

}  // namespace lamina

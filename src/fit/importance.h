#pragma once

#include <optional>
#include <vector>

#include "fit/metric.h"

namespace lamina::fit {

// Permutation importance. For each of the answers' targets and each of the model's columns: how
// much worse the target's metric gets when the column's values are shuffled among the rows. `share`
// is the part of the usual work that it may take.
std::vector<std::vector<double>> PermutationImportance(ModelRunner& model, const TableData& data,
                                                       const Answers& answers,
                                                       std::optional<Metric> asked, double share);

}  // namespace lamina::fit

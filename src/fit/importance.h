#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fit/metric.h"

namespace lamina::fit {

// Permutation importance. For each of the answers' targets and by the name of a column: how
// much worse the target's metric gets when the column's values are shuffled among the rows. `share`
// is the part of the usual work that it may take. Of very many columns, it ranks the most relevant.
std::vector<std::map<std::string, double>> PermutationImportance(ModelRunner& model,
                                                                 const TableData& data,
                                                                 const Answers& answers,
                                                                 std::optional<Metric> asked,
                                                                 double share);

}  // namespace lamina::fit

#pragma once

#include <string>
#include <vector>

#include "base/stopwatch.h"
#include "fit/hyperparameters.h"

namespace lamina::fit {

struct SearchResult {
  Hyperparameters chosen;
  std::vector<std::vector<std::string>> trials;  // A header, and a line for each.
};

// A local search on validation rows, first over the encoding and then over the net. The ensemble is
// then picked greedily from the nets that were tried. `found` has the table's columns.
SearchResult Search(const Problem& problem, const TableData& data, const TableFindingsProto& found,
                    Stopwatch since_start);

}  // namespace lamina::fit

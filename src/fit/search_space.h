// Where the search starts, and the steps that it can take. Each list is in the order of promise.
#pragma once

#include <functional>
#include <vector>

#include "fit/trials.h"

namespace lamina::fit {

Encoding FirstEncoding(const Problem& problem, const TableFindingsProto& found);

using EncodingChange = std::function<void(Encoding&)>;
// Those that could matter for this table.
std::vector<EncodingChange> EncodingChanges(const Problem& problem,
                                            const TableFindingsProto& found);

// For a net that trains on `rows` rows of `features` features.
Network FirstNetwork(const Problem& problem, int64_t rows, int64_t features);
std::vector<Network> Neighbours(const Problem& problem, const Network& network, int64_t rows,
                                int64_t features);

// About as many as that encoding gives a row. `found` must have ranks and any free text, but no
// bins.
int64_t FeaturesOf(const TableFindingsProto& found, const Encoding& encoding);

}  // namespace lamina::fit

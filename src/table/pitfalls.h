#pragma once

#include <span>

#include "table/table_data.h"

namespace lamina {

// Warns of what would make a model or its score misleading: a number that is probably a code for a
// missing value, a column that leaks the target, and rows in time order that are split at random.
void WarnOfPitfalls(const TableData& data, std::span<const int64_t> training_rows,
                    const TableProto& conf);

}  // namespace lamina

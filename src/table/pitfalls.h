#pragma once

#include <span>

#include "data/copies.h"
#include "table/table_data.h"

namespace lamina {

// Warns of what would make a model or its score misleading: a number that is probably a code for a
// missing value, an outlying target, a column that leaks the target, and rows in time order that
// are split at random.
void WarnOfPitfalls(const TableData& data, std::span<const int64_t> training_rows,
                    const TableProto& conf);

// The same for a table that is read by another's findings: an outlying target, and columns that
// have drifted.
void WarnOfPitfallsInNewTable(const TableData& data, const TableFindingsProto& found);

// The target and `found`'s columns in those rows, for FindCopies. `data` and `rows` must outlast
// it.
ComparableRows ComparableCells(const TableData& data, std::span<const int64_t> rows,
                               const TableFindingsProto& found);

}  // namespace lamina

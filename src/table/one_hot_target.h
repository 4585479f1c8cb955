// A class that is spread over a column for each of its values, where a target must be one column.
#pragma once

#include <string>

#include "table/table_data.h"

namespace lamina {

// Throws Error if the target is not a column, and lists several with commas between them.
void RefuseListOfTargets(const Table& table, const std::string& target);

// Warns if the target is one of several one-hot columns, so that the others give it away.
void WarnOfOneHotTarget(const TableData& data);

}  // namespace lamina

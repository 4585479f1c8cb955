#pragma once

#include <vector>

#include "lamina/layer.h"
#include "table/table_data.h"

namespace lamina {

// The rows of one net, in the file's order. The test rows do not depend on the validation fraction.
std::vector<int64_t> RowsFor(Phase phase, const TableData& data, const TableSplitProto& split);

}  // namespace lamina

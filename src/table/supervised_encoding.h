// The parts of a table's encoding that are learned from its targets.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "table/table_data.h"

namespace lamina {

// Adds the columns' scales and the target statistics to `found`, if `conf` asks for them.
void FindSupervisedEncodings(const TableData& data, std::span<const int64_t> rows,
                             const TableProto& conf, TableFindingsProto& found);

// The columns of whole numbers whose exact values tell clearly more of the targets than their
// order.
std::vector<std::string> FindLikelyCodes(const TableData& data, std::span<const int64_t> rows,
                                         const TableProto& conf, const TableFindingsProto& found);

}  // namespace lamina

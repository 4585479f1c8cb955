// The table that shows how each column was read.
#pragma once

#include <string>
#include <vector>

#include "table/infer_kind.h"
#include "table/table_data.h"

namespace lamina {

const char* NameOf(ColumnKind kind);

// A header, and a line for each of the first columns and for each target.
std::vector<std::vector<std::string>> DescribeColumns(const TableData& data,
                                                      const TableFindingsProto& found);
void ShowColumns(const TableData& data, const TableFindingsProto& found);

// For a table that is refused before its columns are read: from a sample of the rows.
void ShowColumns(const Table& table, const std::vector<ColumnProfile>& profiles,
                 const std::vector<Inference>& kinds);

}  // namespace lamina

#pragma once

#include <span>

#include "table/table_data.h"

namespace lamina {

// In a column with more than a few categories, one that occurs only once gets no feature.
inline constexpr int kFewCategories = 32;

// How to fill, scale and encode each column, from these training rows alone. A column that is
// constant in these rows is left out. The classes are those of all rows.
TableFindingsProto FindEncodings(const TableData& data, std::span<const int64_t> rows,
                                 const TableProto& conf);

// Why each column that is not in `found` was left out, in the file's order.
std::vector<std::pair<std::string, std::string>> DroppedColumns(const TableData& data,
                                                                const TableFindingsProto& found);

// What tells a target's labels apart.
inline std::string LabelKey(std::string_view label, bool exact) {
  return exact ? std::string(label) : KeyOf(label);
}

}  // namespace lamina

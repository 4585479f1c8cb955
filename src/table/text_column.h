// A table's column of texts, and their labels.
#pragma once

#include <string>
#include <vector>

#include "table/table.h"

namespace lamina {

// `settings`, with what helps a Table to find the header above that column.
TableProto ExpectingTexts(TableProto settings, const std::string& column);

// The cell of each row, with any spaces around it. It is empty for a row that has a fault.
std::vector<std::string> TextsOf(const Table& table, int column);

struct TextLabels {
  std::vector<double> values;  // Of each row: a class number or a target, or NaN if it has none.
  std::vector<std::string> class_names{};
};

// The classes are the layer's class_name, or else the column's values in order. Throws Error, with
// the line, at a label that is none of them. A target that is no number makes a fault of its row.
TextLabels ReadTextLabels(Table& table, const LayerProto& layer);

}  // namespace lamina

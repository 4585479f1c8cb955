// What a model records of how its training file was read, so that it reads other files alike.
#pragma once

#include <cmath>

#include "lamina/job.pb.h"
#include "table/cells.h"

namespace lamina {

struct TableData;

// The version of the rules: the model's, or else today's. Throws Error if it is a later one.
int RulesOf(const TableProto& conf);

// A feature is standardised in fp64, which must hold its square. The first rules held it to fp32.
inline bool IsOutOfRange(double feature, int rules) {
  return rules < 2 ? std::isinf(static_cast<float>(feature)) : std::abs(feature) >= 1e150;
}

// `style`, with what the model records of the column in place of guesses.
CellStyle AsTrained(CellStyle style, const FoundColumnProto& column);

// Adds the rules and each column's style to `found`, which has the columns and their categories.
void RecordReading(const TableData& data, TableFindingsProto& found);

}  // namespace lamina

// Whether a column holds numbers, categories, dates or booleans, or is of no use.
#pragma once

#include <optional>
#include <string>

#include "table/profile.h"

namespace lamina {

// A kind, or else why the column is of no use.
struct Inference {
  std::optional<ColumnKind> kind;
  std::string why_not{};
};
Inference InferKind(const Table& table, int index, const ColumnProfile& profile);

// Whether numbers that come with a word are amounts, as "83.6 bhp" is, and not names, as "4WD" and
// "Store 12" are.
bool AreAmounts(const ColumnProfile& profile);

}  // namespace lamina

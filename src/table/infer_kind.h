// Whether a column holds numbers, categories, dates, booleans or text, or is of no use.
#pragma once

#include <optional>
#include <string>

#include "table/profile.h"

namespace lamina {

inline constexpr const char* kFreeText = "free text";
inline constexpr const char* kAnId = "an id";

// A kind, or else why the column is of no use.
struct Inference {
  std::optional<ColumnKind> kind;
  std::string why_not{};
};
Inference InferKind(const Table& table, int index, const ColumnProfile& profile);

// Whether a frame's column has a type that makes its values labels, however they are written: it is
// categorical, or has texts that are bare numbers and that recur.
bool HasTypeOfLabels(const Table& table, int index, const ColumnProfile& profile);

// Whether the repeats in its sample suggest that a value usually occurs again in the whole table.
bool ValuesRecur(const Table& table, const ColumnProfile& profile);

// Whether a column of numbers has the name and the recurring whole values of an item's id, say.
bool MayBeCodes(const std::string& name, const ColumnProfile& profile);

// Whether numbers that come with a word are amounts, as "83.6 bhp" is, and not names, as "4WD" and
// "Store 12" are.
bool AreAmounts(const ColumnProfile& profile);

}  // namespace lamina

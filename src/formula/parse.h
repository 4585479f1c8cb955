// Reads an expression into a graph. docs/formulas.md describes the language.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "formula/graph.h"

namespace lamina::formula {

inline constexpr int kLongestExpression = 4096;  // In bytes.
inline constexpr int kMostOperations = 256;      // Operators and calls.
inline constexpr int kDeepestNesting = 64;

using Names = std::map<std::string, Value>;

// Returns the result. `names` has what the expression may mention, and gets what its statements
// define. Throws Error, with the column and the cause, if it has a mistake.
Value Parse(std::string_view text, Graph& graph, Names& names);

}  // namespace lamina::formula

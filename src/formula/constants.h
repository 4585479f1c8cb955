// Arithmetic on plain numbers, in the language of formulas.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::formula {

// The value of an expression such as "max(width / 4, 8)". Throws Error, with the column, if it has
// a mistake.
double EvaluateConstant(std::string_view text, const std::map<std::string, double>& numbers);

// The words of an expression that are not called as functions.
std::vector<std::string> NamesIn(std::string_view text);

}  // namespace lamina::formula

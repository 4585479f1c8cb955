// Words and numbers for messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace lamina {

// The end of a message about an unknown `word`: `; did you mean "relu"?` if one of `known` is near
// it. Otherwise it lists all of a few choices, or those of many that resemble the word, if any do.
std::string Suggest(std::string_view word, const std::vector<std::string>& known);

std::string FormatCount(int64_t count);  // "1,234,567"
std::string FormatBytes(int64_t bytes);  // "47.0 MB"
std::string FormatSeconds(double seconds);
// "1 row", "60,000 rows"
std::string Plural(int64_t count, std::string_view noun);

// Lines up the cells in columns, two spaces apart.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

// A class's name without its namespaces.
std::string ClassName(const std::type_info& type);

// A hash that is the same on every machine and in every version.
uint64_t StableHash(std::string_view text);

}  // namespace lamina

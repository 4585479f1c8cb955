// Reading the parts of a tokenizer.json.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "data/tokenizer/regex.h"

namespace lamina::tokenizing {

using Json = nlohmann::json;

// A null if the object has no such key.
const Json& Member(const Json& object, const char* key);

template <class T>
T ValueOr(const Json& object, const char* key, const T& otherwise) {
  const Json& value = Member(object, key);
  return value.is_null() ? otherwise : value.get<T>();
}

inline std::string KindOf(const Json& step) { return step.at("type").get<std::string>(); }
// Throws Error unless it is a whole number that an id can be.
int32_t IdOf(const Json& number);
// Of a step whose "pattern" is a "String" or a "Regex".
Regex PatternOf(const Json& step);

// A null has no steps, and a "Sequence" has those under the key `list`.
std::vector<const Json*> StepsOf(const Json& part, const char* list);
[[noreturn]] void RefuseKind(std::string_view kind, std::string_view supported);

}  // namespace lamina::tokenizing

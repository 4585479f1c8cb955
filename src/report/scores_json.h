#pragma once

#include <nlohmann/json.hpp>

#include "lamina/scores.h"

namespace lamina {

// The loss first, then the other scores, then the rows.
inline nlohmann::ordered_json ToJson(const Scores& scores) {
  auto json = nlohmann::ordered_json::object();
  if (scores.values.contains("loss")) json["loss"] = scores.values.at("loss");
  for (const auto& [name, value] : scores.values) json[name] = value;
  json["rows"] = scores.rows;
  return json;
}

}  // namespace lamina

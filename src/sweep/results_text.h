#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "sweep/sweep.h"

namespace lamina::sweep {

// sweep.csv, with a row for each trial.
std::string TrialsAsCsv(const Result& result);

// A header, and a row for each of the first `most` settings in the ranking.
std::vector<std::vector<std::string>> RankingTable(const Result& result, size_t most);

// What the command prints.
std::string ToText(const Result& result);
nlohmann::ordered_json ToJson(const Result& result);

}  // namespace lamina::sweep

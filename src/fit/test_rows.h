// The test rows as the table's file has them, beside their predictions.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "fit/answers.h"

namespace lamina::fit {

using TextTable = std::vector<std::vector<std::string>>;  // The first line is the header.

// Writes each row's line, its cells, and what `predict` would write. Returns the worst mistakes for
// each target, with all their cells. `outputs` are those of the model that gave the answers, and
// `conf` is how the data was read. With an empty path, it writes nothing.
std::vector<TextTable> WriteTestRows(const std::filesystem::path& to,
                                     std::span<const ModelRunner::Output> outputs,
                                     const Answers& answers, const TableData& data,
                                     const TableProto& conf);

}  // namespace lamina::fit

#pragma once

#include <string>
#include <vector>

namespace lamina::cli {

// A message about a table advises `fit`'s flags, whichever command meets the fault. This replaces
// each that is not among the command's `flags` by the job's field: --drop becomes table_conf.drop.
std::string WithFieldsForMissingFlags(const std::string& message,
                                      const std::vector<std::string>& flags);

}  // namespace lamina::cli

#pragma once

#include <string>
#include <vector>

namespace lamina::cli {

// If the arguments are in SINGA's form, such as `-conf JOB -resume`, returns them as those of the
// command `singa`. Otherwise returns them as they are.
std::vector<std::string> FromSingasForm(std::vector<std::string> arguments);

}  // namespace lamina::cli

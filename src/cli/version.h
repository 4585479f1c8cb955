#pragma once

#include <string>

namespace lamina::cli {

std::string VersionText();

}  // namespace lamina::cli

#include "cli/version.h"

#include "lamina/version.h"

namespace lamina::cli {

std::string VersionText() { return "lamina " LAMINA_VERSION; }

}  // namespace lamina::cli

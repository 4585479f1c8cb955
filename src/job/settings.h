#pragma once

#include <string>

#include "job/schema.h"
#include "lamina/registry.h"

namespace lamina {

// Warns of each block of settings in `conf` that the component described by `about` does not read.
void WarnOfUnreadBlocks(const pb::Message& conf, const About& about, const std::string& place);

}  // namespace lamina

#pragma once

#include <filesystem>
#include <vector>

#include "job/block_file.h"
#include "lamina/job.h"

namespace lamina {

// Makes each path in the net's `import` start from `folder`, that of the file in which it stands.
void AnchorImports(NetProto& net, const std::filesystem::path& folder);

// Each file that the job imports, directly or through others, once.
std::vector<BlockFile> ReadImports(const Job& job);

}  // namespace lamina

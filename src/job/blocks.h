#pragma once

#include "lamina/job.h"

namespace lamina {

// Whether ExpandBlocks has anything to do.
bool UsesBlocks(const NetProto& net);

// Replaces each use of a block by the block's layers. It reads the files that the job imports, and
// the job then needs them no more.
void ExpandBlocks(Job& job);

}  // namespace lamina

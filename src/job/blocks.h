#pragma once

#include "lamina/job.h"

namespace lamina {

// Replaces each use of a block by the block's layers.
void ExpandBlocks(Job& job);

}  // namespace lamina

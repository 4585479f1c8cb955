// The files of blocks/, which are built into the engine.
#pragma once

#include <string>
#include <vector>

#include "job/block_file.h"

namespace lamina {

// By the name that `import` takes, such as "resnet". Throws Error if there is none.
BlockFile LibraryFile(const std::string& name);

struct LibraryBlock {
  BlockProto conf;
  std::string file;     // As `import` names it.
  std::string summary;  // The first line of the comment above it.
  std::string text;     // That comment, and the block as it is written.
};

std::vector<LibraryBlock> LibraryBlocks();

}  // namespace lamina

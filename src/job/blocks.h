#pragma once

#include <string>
#include <vector>

#include "lamina/job.h"

namespace lamina {

struct ExpandedLayer {
  LayerProto conf;
  std::string path;  // Where it was written: "neuralnet.block[0].layer[2]".
};

// The job's layers, with each use of a block replaced by the block's own.
std::vector<ExpandedLayer> LayersWithoutBlocks(const Job& job);

}  // namespace lamina

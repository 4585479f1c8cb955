#pragma once

#include <string>
#include <vector>

#include "net/params.h"

namespace lamina {

// A buffer that lasts from one training step to the next, and that a checkpoint therefore holds.
struct StateBuffer {
  enum class Layout {
    kValues,     // It is laid out as the params' values are, with a tensor for each param.
    kOptimizer,  // It has a tensor for each param that has optimizer state.
    kWhole,      // It is one tensor.
  };

  std::string name;  // "first_moment"
  // The name of its tensor in a checkpoint, or what stands before each param's name there. The file
  // format fixes these.
  std::string key;
  Layout layout;
  Blob blob{};
  bool required = true;  // Whether a checkpoint that lacks it is refused.

  // Views of `blob` under the params' names, or under "" if it is one tensor.
  NamedBlobs Parts(const ParamStore& params) const;
};

// Views of the buffers, under the names that they have in a checkpoint.
NamedBlobs CheckpointTensors(const std::vector<StateBuffer>& buffers, const ParamStore& params);

}  // namespace lamina

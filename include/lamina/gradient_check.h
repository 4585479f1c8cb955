// The gradient checker that tests every built-in layer, for a user's own tests.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lamina/blob.h"

namespace lamina {

class LayerProto;

struct GradientReport {
  bool passed = true;
  std::string message;  // What was compared, or the first thing that is wrong.

  explicit operator bool() const { return passed; }
};

// Sets the layer up on random sources, and compares its gradients with finite differences, in fp64
// if it supports that. On a GPU it also compares the GPU variant's results with the CPU variant's.
// A floating-point source is given as fp32, and labels as int32. The last row of a batch of several
// is padding. Throws Error if the layer refuses its settings or its sources.
GradientReport CheckGradients(const LayerProto& conf, const std::vector<BlobSpec>& sources,
                              Device& device = Cpu(), uint64_t seed = 0);

// The same with the layer as a job file has it: `user_type: "swish" [swish.conf] { beta: 2 }`.
GradientReport CheckGradients(const std::string& conf, const std::vector<BlobSpec>& sources,
                              Device& device = Cpu(), uint64_t seed = 0);

}  // namespace lamina

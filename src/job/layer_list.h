// For the steps that rewrite a job's layers, and must keep their lines for messages.
#pragma once

#include <string>
#include <vector>

#include "lamina/job.h"

namespace lamina {

inline constexpr int64_t kMostLayers = 100'000;  // In a job, once blocks and copies are made.

struct PlacedLayer {
  LayerProto conf;
  std::string path;  // Of the layer that it was written as: "neuralnet.block[0].layer[2]".
};

std::vector<PlacedLayer> LayersOf(const Job& job);
void ReplaceLayers(Job& job, std::vector<PlacedLayer> layers);

// A new layer that is in the same nets as `beside`.
PlacedLayer Companion(const PlacedLayer& beside, const std::string& name, LayerType type);

// `job.conf:7: layer "fc1"`
std::string PlaceOf(const Job& job, const PlacedLayer& layer);

}  // namespace lamina

// For the steps that rewrite a job's layers, and must keep their lines for messages.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lamina/job.h"

namespace lamina {

inline constexpr int64_t kMostLayers = 100'000;  // In a job, once blocks and copies are made.

struct PlacedLayer {
  LayerProto conf;
  std::string path;  // Of the layer that it was written as: "neuralnet.block[0].layer[2]".
  // The lines that the job does not know, of an imported layer or of what `set` wrote. Each is by
  // the end of its field's path, such as ".type", or "" for the layer's own.
  std::map<std::string, std::string> lines{};
  bool has_computed_fields = false;  // By `set`.
  bool is_optional_view = false;     // See optional_views.h.
};

// "name:1" as "name" and ":1".
std::pair<std::string, std::string> SplitSource(const std::string& source);

std::vector<PlacedLayer> LayersOf(const Job& job);
void ReplaceLayers(Job& job, std::vector<PlacedLayer> layers);

// A new layer that is in the same nets as `beside`.
PlacedLayer Companion(const PlacedLayer& beside, const std::string& name, LayerType type);

// `job.conf:7: layer "fc1"`
std::string PlaceOf(const Job& job, const PlacedLayer& layer);

}  // namespace lamina

#include "job/layer_list.h"

#include <fmt/format.h>

#include <algorithm>

#include "job/wiring.h"

namespace lamina {

std::pair<std::string, std::string> SplitSource(const std::string& source) {
  const size_t colon = std::min(source.rfind(':'), source.size());
  return {source.substr(0, colon), source.substr(colon)};
}

std::vector<PlacedLayer> LayersOf(const Job& job) {
  std::vector<PlacedLayer> layers;
  for (const LayerProto& conf : job.proto().neuralnet().layer())
    layers.push_back({conf, LayerPath(static_cast<int>(layers.size()))});
  return layers;
}

void ReplaceLayers(Job& job, std::vector<PlacedLayer> layers) {
  NetProto& net = *job.proto_.mutable_neuralnet();
  net.clear_layer();
  std::map<std::string, std::string> places;
  for (PlacedLayer& layer : layers) {
    const std::string& path = layer.path;
    for (auto at = job.places_.lower_bound(path);
         at != job.places_.end() && at->first.starts_with(path); ++at) {
      places[LayerPath(net.layer_size()) + at->first.substr(path.size())] = at->second;
    }
    for (const auto& [field, line] : layer.lines)
      places[LayerPath(net.layer_size()) + field] = line;
    *net.add_layer() = std::move(layer.conf);
  }
  std::erase_if(job.places_,
                [](const auto& entry) { return entry.first.starts_with("neuralnet.layer["); });
  job.places_.merge(places);
}

std::string PlaceOf(const Job& job, const PlacedLayer& layer) {
  return fmt::format("{}: layer \"{}\"", job.Where(layer.path), layer.conf.name());
}

PlacedLayer Companion(const PlacedLayer& beside, const std::string& name, LayerType type) {
  PlacedLayer layer{{}, beside.path, beside.lines};
  layer.conf.set_name(name);
  layer.conf.set_type(type);
  *layer.conf.mutable_include() = beside.conf.include();
  *layer.conf.mutable_exclude() = beside.conf.exclude();
  return layer;
}

}  // namespace lamina

#include "job/optional_views.h"

#include <array>
#include <bitset>
#include <map>
#include <optional>
#include <set>

#include "job/net_spec.h"
#include "job/schema.h"
#include "lamina/data_reader.h"

namespace lamina {
namespace {

using NetSet = std::bitset<kPhases.size()>;

NetSet NetsOf(const LayerProto& layer) {
  NetSet nets;
  for (size_t i = 0; i < nets.size(); ++i) nets[i] = InNet(layer, kPhases.at(i));
  return nets;
}

bool ReadsData(const LayerProto& layer) {
  return Registry::Global().Find<DataReader>(TypeOf(layer)) != nullptr;
}

class ViewRemover {
 public:
  ViewRemover(const std::vector<PlacedLayer>& layers, const NetProto& net)
      : needed_(net.output().begin(), net.output().end()) {
    std::set<std::string> seen;
    for (const PlacedLayer& layer : layers) {
      if (!seen.insert(layer.conf.name()).second) needed_.insert(layer.conf.name());
      if (layer.conf.type() == kSlice) slices_.insert(layer.conf.name());
      if (layer.is_optional_view) ahead_.insert(layer.conf.name());
    }
  }

  std::vector<PlacedLayer> Run(std::vector<PlacedLayer> layers) {
    std::vector<PlacedLayer> kept;
    for (size_t i = 0; i < layers.size(); ++i) {
      LayerProto& conf = layers[i].conf;
      if (layers[i].is_optional_view) {
        // "input" may have become several sources.
        while (conf.srclayers_size() > 1) conf.mutable_srclayers()->RemoveLast();
        const bool removed = Bypass(conf, i + 1 < layers.size() ? &layers[i + 1].conf : nullptr);
        ahead_.erase(conf.name());
        if (removed) continue;
      }
      for (size_t net = 0; net < above_.size(); ++net) {
        // A net with no input layer of its own may be fed by another's.
        if (NetsOf(conf)[net] || (above_.at(net).empty() && ReadsData(conf)))
          above_.at(net) = conf.name();
      }
      kept.push_back(std::move(layers[i]));
    }
    for (PlacedLayer& layer : kept) {
      for (std::string& source : *layer.conf.mutable_srclayers()) source = Resolved(source);
    }
    return kept;
  }

 private:
  // Returns false, and changes nothing, if the view must stay.
  bool Bypass(const LayerProto& view, LayerProto* next) {
    if (needed_.contains(view.name())) return false;
    const std::optional<std::string> above = AboveIn(NetsOf(view));
    const std::optional<std::string> source =
        view.srclayers().empty() ? above : Resolved(view.srclayers(0));
    // Each mention of a slice would take another of its parts.
    if (!source || slices_.contains(*source) || ahead_.contains(SplitSource(*source).first))
      return false;
    if (source != above && next != nullptr) {  // Which may read the layer above it.
      if (NetsOf(*next) != NetsOf(view)) return false;
      if (next->srclayers().empty() && !ReadsData(*next)) next->add_srclayers(*source);
    }
    if (!source->empty()) sources_[view.name()] = *source;
    return true;
  }

  // Absent if it differs between the nets.
  std::optional<std::string> AboveIn(const NetSet& nets) const {
    std::set<std::string> names;
    for (size_t net = 0; net < above_.size(); ++net) {
      if (nets[net]) names.insert(above_.at(net));
    }
    return names.size() == 1 ? std::optional(*names.begin()) : std::nullopt;
  }

  std::string Resolved(const std::string& source) const {
    if (sources_.contains(source)) return sources_.at(source);
    const auto [name, output] = SplitSource(source);
    if (!sources_.contains(name)) return source;
    const std::string& passed_on = sources_.at(name);
    return SplitSource(passed_on).second.empty() ? passed_on + output : passed_on;
  }

  std::set<std::string> needed_, slices_;
  std::set<std::string> ahead_;                    // The views that are still to be looked at.
  std::map<std::string, std::string> sources_;     // Of the views that were removed.
  std::array<std::string, kPhases.size()> above_;  // The last layer so far of each net.
};

}  // namespace

PlacedLayer OptionalView(const PlacedLayer& layer) {
  PlacedLayer view = Companion(layer, layer.conf.name(), kSplit);
  if (!layer.conf.srclayers().empty()) view.conf.add_srclayers(layer.conf.srclayers(0));
  view.is_optional_view = true;
  return view;
}

void RemoveUnchosen(std::vector<PlacedLayer>& layers) {
  std::map<std::string, NetSet> taken;
  for (const PlacedLayer& layer : layers) {
    if (!layer.is_optional_view) taken[layer.conf.name()] |= NetsOf(layer.conf);
  }
  std::vector<PlacedLayer> kept;
  for (PlacedLayer& layer : layers) {
    NetSet& nets = taken[layer.conf.name()];
    if (layer.is_optional_view && (nets & NetsOf(layer.conf)).any()) continue;
    nets |= NetsOf(layer.conf);
    kept.push_back(std::move(layer));
  }
  layers = std::move(kept);
}

void RemoveOptionalViews(std::vector<PlacedLayer>& layers, const NetProto& net) {
  ViewRemover remover(layers, net);
  layers = remover.Run(std::move(layers));
}

}  // namespace lamina

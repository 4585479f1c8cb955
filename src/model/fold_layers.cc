#include "model/fold_layers.h"

#include "layers/fusion.h"

namespace lamina {

void FoldLayers(Prediction& prediction, NamedBlobs& tensors, const PlanOptions& options) {
  NetSpec& net = prediction.net;
  std::vector<int> readers(net.layers.size());
  for (const Link& result : prediction.results) ++readers[result.layer];
  for (const LayerSpec& layer : net.layers) {
    for (const Link& source : layer.sources) ++readers[source.layer];
  }
  for (const std::string& rule : Registry::Global().Names<Folding>()) {
    if (!options.Enabled(kFusePass) || !options.Enabled(rule)) continue;
    const std::unique_ptr<Folding> folding = Registry::Global().Create<Folding>(rule);
    for (LayerSpec& layer : net.layers) {
      if (layer.sources.empty() || readers[layer.sources[0].layer] != 1) continue;
      if (!folding->Fold(layer.conf, net.layers[layer.sources[0].layer].conf, tensors)) continue;
      const std::string name = layer.name();
      layer.conf.Clear();
      layer.conf.set_name(name);
      layer.conf.set_type(kSplit);
      layer.type = LayerType_Name(kSplit);
    }
  }
}

}  // namespace lamina

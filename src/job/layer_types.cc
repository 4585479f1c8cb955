#include "job/layer_types.h"

#include <algorithm>
#include <array>

#include "lamina/data_reader.h"
#include "lamina/layer.h"

namespace lamina {
namespace {

constexpr std::array<std::string_view, 5> kKinds{"input", "neuron", "connection", "loss", "output"};

std::string KindOf(const Layer* layer) {
  if (dynamic_cast<const InputLayer*>(layer) != nullptr) return "input";
  if (dynamic_cast<const ConnectionLayer*>(layer) != nullptr) return "connection";
  if (dynamic_cast<const LossLayer*>(layer) != nullptr) return "loss";
  return dynamic_cast<const OutputLayer*>(layer) != nullptr ? "output" : "neuron";
}

// A name in brackets is the engine's own, which no job uses.
bool IsInternal(const std::string& type) { return type.starts_with('('); }

}  // namespace

std::vector<LayerTypeInfo> LayerTypes() {
  const Registry& registry = Registry::Global();
  std::vector<LayerTypeInfo> types;
  for (const std::string& name : registry.Names<DataReader>()) {
    if (!IsInternal(name)) types.push_back({name, "input", registry.Find<DataReader>(name)->about});
  }
  for (const std::string& name : registry.Names<Layer>()) {
    const std::string kind = KindOf(registry.Create<Layer>(name).get());
    if (!IsInternal(name)) types.push_back({name, kind, registry.Find<Layer>(name)->about});
  }
  std::stable_sort(types.begin(), types.end(), [](const auto& a, const auto& b) {
    return std::find(kKinds.begin(), kKinds.end(), a.kind) <
           std::find(kKinds.begin(), kKinds.end(), b.kind);
  });
  return types;
}

}  // namespace lamina

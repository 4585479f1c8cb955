#include "job/named_arrays.h"

#include <algorithm>

#include "base/fail.h"
#include "job/layer_list.h"

namespace lamina {
namespace {

PlacedLayer InputFor(const Job& job, const PlacedLayer& owner, int index) {
  const ArrayProto& array = owner.conf.store_conf().array(index);
  PlacedLayer layer = Companion(owner, array.name(), kArrayInput);
  layer.path = fmt::format("{}.store_conf.array[{}]", owner.path, index);
  if (owner.conf.type() == kTableInput) {
    Fail("{}: a table cannot have the array \"{}\"; add its values to the table as columns",
         job.Where(layer.path), array.name());
  }
  if (array.has_path() && array.has_label_path()) {
    Fail("{}: array \"{}\" has both path and label_path; give each file an array of its own",
         job.Where(layer.path), array.name());
  }
  StoreProto& store = *layer.conf.mutable_store_conf();
  store.set_array_of(owner.conf.name());
  if (array.has_path()) store.set_path(array.path());
  if (array.has_label_path()) {
    store.set_path(array.label_path());  // Every input layer has features.
    store.set_label_path(array.label_path());
  }
  if (array.integers()) store.set_integers(true);
  if (owner.conf.image_conf().has_rules())
    layer.conf.mutable_image_conf()->set_rules(owner.conf.image_conf().rules());
  *store.mutable_shape() = array.shape();
  *store.mutable_class_name() = array.class_name();
  return layer;
}

void CopyBatching(const StoreProto& from, StoreProto& to) {
  *to.mutable_batchsize() = from.batchsize();
  to.set_shuffle(from.shuffle());
  to.set_wrap(from.wrap());
  if (from.has_stream()) to.set_stream(from.stream());
}

}  // namespace

void ExpandNamedArrays(Job& job) {
  const auto has_arrays = [](const LayerProto& layer) {
    return layer.store_conf().array_size() > 0 || layer.store_conf().has_array_of();
  };
  if (std::ranges::none_of(job.proto().neuralnet().layer(), has_arrays)) return;
  std::vector<PlacedLayer> layers;
  for (const PlacedLayer& layer : LayersOf(job)) {
    layers.push_back(layer);
    if (has_arrays(layer.conf)) layers.back().conf.mutable_store_conf()->clear_array();
    for (int i = 0; i < layer.conf.store_conf().array_size(); ++i)
      layers.push_back(InputFor(job, layer, i));
  }
  // A model's job is expanded already, and --set may have changed the owner's settings since.
  const LayerProto* owner = nullptr;
  for (PlacedLayer& layer : layers) {
    const std::string& name = layer.conf.store_conf().array_of();
    if (name.empty()) {
      owner = &layer.conf;
    } else if (owner != nullptr && owner->name() == name) {
      CopyBatching(owner->store_conf(), *layer.conf.mutable_store_conf());
    } else {
      Fail("{}: array_of is \"{}\", which is not the layer above it; use that layer's `array`",
           PlaceOf(job, layer), name);
    }
  }
  ReplaceLayers(job, std::move(layers));
}

}  // namespace lamina

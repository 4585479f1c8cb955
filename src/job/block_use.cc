#include "job/block_use.h"

#include <algorithm>
#include <memory>
#include <set>

#include "lamina/layer.h"

namespace lamina {
namespace {

bool ReadsBlock(const LayerProto& layer, const pb::FieldDescriptor& field) {
  const Registry::Entry* entry = Registry::Global().Find<Layer>(TypeOf(layer));
  return layer.GetReflection()->HasField(layer, &field) ||
         (entry != nullptr && std::ranges::count(entry->about.settings, Spelling(field)) > 0);
}

// A written `kernel` would beat the layer's own kernel_x, so it is given as kernel_x and kernel_y.
void SpreadOverAxes(std::string_view axis_field, pb::Message& given) {
  if (!axis_field.ends_with("_x") && !axis_field.ends_with("_y")) return;
  const std::string name(axis_field.substr(0, axis_field.size() - 2));
  const pb::Descriptor& type = *given.GetDescriptor();
  const pb::Reflection& fields = *given.GetReflection();
  const pb::FieldDescriptor* both = type.FindFieldByName(name);
  if (both == nullptr || both->cpp_type() != pb::FieldDescriptor::CPPTYPE_INT32 ||
      both->is_repeated() || !fields.HasField(given, both) ||
      type.file() != LayerProto::descriptor()->file()) {
    return;
  }
  for (const char* axis : {"_x", "_y"}) {
    fields.SetInt32(&given, type.FindFieldByName(name + axis), fields.GetInt32(given, both));
  }
  fields.ClearField(&given, both);
}

// Sets what `layer` leaves out of one block of settings.
void FillIn(const LayerProto& use, const pb::FieldDescriptor& field, LayerProto& layer) {
  const pb::Message& given = use.GetReflection()->GetMessage(use, &field);
  pb::Message& own = *layer.GetReflection()->MutableMessage(&layer, &field);
  const std::unique_ptr<pb::Message> rest(given.New());
  rest->CopyFrom(given);
  for (const pb::FieldDescriptor* set : SetFields(own)) {
    SpreadOverAxes(set->name(), *rest);
    rest->GetReflection()->ClearField(rest.get(), set);
  }
  own.MergeFrom(*rest);
}

}  // namespace

std::vector<const pb::FieldDescriptor*> FillInSettings(const LayerProto& use,
                                                       std::span<PlacedLayer> layers) {
  std::vector<const pb::FieldDescriptor*> unread;
  for (const pb::FieldDescriptor* field : SetFields(use)) {
    if (field->message_type() == nullptr || field->is_repeated()) continue;
    bool read = false;
    for (PlacedLayer& layer : layers) {
      if (!ReadsBlock(layer.conf, *field)) continue;
      const size_t before = layer.conf.ByteSizeLong();
      FillIn(use, *field, layer.conf);
      // Where the layer has the field from an argument, the use should pass that argument.
      read |= !layer.has_computed_fields || layer.conf.ByteSizeLong() != before;
    }
    if (!read) unread.push_back(field);
  }
  for (PlacedLayer& layer : layers) {
    LayerProto& conf = layer.conf;
    if (!conf.has_frozen() && use.has_frozen()) conf.set_frozen(use.frozen());
    if (!conf.has_recompute() && use.has_recompute() && &layer != &layers.back())
      conf.set_recompute(use.recompute());
    if (conf.include_size() + conf.exclude_size() > 0) continue;
    *conf.mutable_include() = use.include();
    *conf.mutable_exclude() = use.exclude();
  }
  return unread;
}

void PrefixParams(const std::string& prefix, std::span<PlacedLayer> layers) {
  std::set<std::string> layer_names, param_names;
  for (const PlacedLayer& layer : layers) {
    layer_names.insert(layer.conf.name());
    for (const ParamProto& param : layer.conf.param()) param_names.insert(param.name());
  }
  for (PlacedLayer& layer : layers) {
    if (layer.conf.has_params_of() && layer_names.contains(prefix + layer.conf.params_of())) {
      layer.conf.set_params_of(prefix + layer.conf.params_of());
    }
    for (ParamProto& param : *layer.conf.mutable_param()) {
      if (param.has_name()) param.set_name(prefix + param.name());
      const std::string& from = param.share_from();
      if (param.has_share_from() &&
          (param_names.contains(from) ||
           layer_names.contains(prefix + from.substr(0, from.rfind('.'))))) {
        param.set_share_from(prefix + from);
      }
    }
  }
}

}  // namespace lamina

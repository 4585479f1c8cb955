#include "job/blocks.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "job/layer_list.h"
#include "job/net_spec.h"
#include "job/parse.h"
#include "job/schema.h"
#include "lamina/layer.h"

namespace lamina {
namespace {

using Layers = std::vector<PlacedLayer>;
using Names = std::vector<std::string>;

constexpr const char* kInput = "input";

// "name:1" as "name" and ":1".
std::pair<std::string, std::string> SplitSource(const std::string& source) {
  const size_t colon = std::min(source.rfind(':'), source.size());
  return {source.substr(0, colon), source.substr(colon)};
}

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

// Each use of a block has params of its own, and ties them among themselves.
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

bool InAllNetsOf(const LayerProto& use, const LayerProto& layer) {
  return std::ranges::all_of(
      kPhases, [&](Phase phase) { return !InNet(use, phase) || InNet(layer, phase); });
}

class Expander {
 public:
  explicit Expander(const Job& job) : job_(job), net_(job.proto().neuralnet()) {
    for (int i = 0; i < net_.block_size(); ++i) {
      const std::string& name = net_.block(i).name();
      if (!blocks_.emplace(name, i).second)
        Fail("{}: there is a block named \"{}\" already", job.Where(BlockPath(i)), name);
      if (net_.block(i).layer().empty())
        Fail("{}: block \"{}\" has no layers", job.Where(BlockPath(i)), name);
    }
  }

  Layers Run() {
    Layers layers = Expand(net_.layer(), "neuralnet");
    for (const auto& [name, index] : blocks_) {
      if (!used_.contains(name))
        Warn("{}: no layer uses block \"{}\"", job_.Where(BlockPath(index)), name);
    }
    return layers;
  }

 private:
  static std::string BlockPath(int index) { return fmt::format("neuralnet.block[{}]", index); }

  Layers Expand(const pb::RepeatedPtrField<LayerProto>& written, const std::string& parent) {
    Layers layers;
    std::map<std::string, std::string> outputs;  // Of each use, by its name.
    std::map<std::string, int> name_counts;
    for (const LayerProto& conf : written) {
      ++name_counts[conf.name()];
      if (conf.type() == kSlice) slices_.insert(conf.name());
    }
    for (int i = 0; i < written.size(); ++i) {
      const LayerProto& conf = written[i];
      const std::string path = fmt::format("{}.layer[{}]", parent, i);
      const std::string place = fmt::format("{}: layer \"{}\"", job_.Where(path), conf.name());
      if (!conf.has_block()) {
        if (conf.has_repeat()) Fail("{}: repeat needs a block", place);
        layers.push_back({conf, path});
        continue;
      }
      const Layers inner = Instance(conf, place);
      Names sources(conf.srclayers().begin(), conf.srclayers().end());
      for (int copy = 0; copy < std::max(conf.repeat(), 1); ++copy) {
        const std::string name =
            conf.has_repeat() ? fmt::format("{}.{}", conf.name(), copy) : conf.name();
        // Where a block's ends differ between nets, or from one mention to the next, a view stands
        // in.
        const bool ends_vary = !InAllNetsOf(conf, inner.back().conf);
        if (sources.size() < 2 &&
            (ends_vary || !InAllNetsOf(conf, inner[0].conf) || ReadsSlice(sources, layers))) {
          layers.push_back(Companion({conf, path}, name + ".input", kSplit));
          layers.back().conf.mutable_srclayers()->Assign(sources.begin(), sources.end());
          sources = {name + ".input"};
        } else if (!InAllNetsOf(conf, inner[0].conf)) {
          Fail("{}: it has several sources, so its block's first layer must be in each of its nets",
               place);
        }
        Append(inner, name, sources, place, layers);
        if (ends_vary) layers.push_back(Companion({conf, path}, name, kSplit));
        sources = {outputs[name] = outputs[conf.name()] = layers.back().conf.name()};
      }
      if (name_counts[conf.name()] > 1) {  // Each net may have its own layer of this name.
        if (sources[0] != conf.name())
          layers.push_back(Companion({conf, path}, conf.name(), kSplit));
        outputs.erase(conf.name());
      }
    }
    for (PlacedLayer& layer : layers) {
      for (std::string& source : *layer.conf.mutable_srclayers()) {
        const auto [name, output] = SplitSource(source);
        if (outputs.contains(name)) source = outputs[name] + output;
      }
    }
    return layers;
  }

  // Each mention of a slice that names no output would take its next part.
  bool ReadsSlice(const Names& sources, const Layers& above) const {
    return sources.empty() ? !above.empty() && above.back().conf.type() == kSlice
                           : slices_.contains(sources[0]);
  }

  // The block's layers under their own names, with the settings of one use.
  Layers Instance(const LayerProto& use, const std::string& place) {
    if (!use.has_name()) Fail("{} needs a name", place);
    if (use.has_type() || use.has_user_type() || use.param_size() > 0)
      Fail("{}: beside block, it can have no type or param", place);
    if (use.has_repeat() && use.repeat() < 1)
      Fail("{}: repeat is {}, and must be at least 1", place, use.repeat());
    if (!blocks_.contains(use.block())) {
      Names known;
      for (const auto& [name, index] : blocks_) known.push_back(name);
      Fail("{}: there is no block \"{}\"{}", place, use.block(), Suggest(use.block(), known));
    }
    if (!open_.insert(use.block()).second)
      Fail("{}: block \"{}\" holds itself", place, use.block());
    if (open_.size() > kDeepest) Fail("{}: blocks may be nested at most {} deep", place, kDeepest);
    used_.insert(use.block());
    const int index = blocks_[use.block()];
    Layers layers = Expand(net_.block(index).layer(), BlockPath(index));
    open_.erase(use.block());

    for (const pb::FieldDescriptor* field : SetFields(use)) {
      if (field->message_type() == nullptr || field->is_repeated()) continue;
      bool read = false;
      for (PlacedLayer& layer : layers) {
        if (!ReadsBlock(layer.conf, *field)) continue;
        FillIn(use, *field, layer.conf);
        read = true;
      }
      if (!read) Warn("{}: {} has no effect on any layer of its block", place, Spelling(*field));
    }
    for (auto& [conf, path] : layers) {
      if (!conf.has_frozen() && use.has_frozen()) conf.set_frozen(use.frozen());
      if (conf.include_size() + conf.exclude_size() > 0) continue;
      *conf.mutable_include() = use.include();
      *conf.mutable_exclude() = use.exclude();
    }
    return layers;
  }

  void Append(const Layers& inner, const std::string& prefix, const Names& sources,
              const std::string& place, Layers& layers) {
    made_ += std::ssize(inner);
    if (made_ > kMostLayers)
      Fail("{}: blocks may make at most {} layers", place, FormatCount(kMostLayers));
    std::set<std::string> own;
    for (const PlacedLayer& layer : inner) own.insert(layer.conf.name());
    const size_t first = layers.size();
    for (PlacedLayer layer : inner) {
      Names read = layers.size() == first && layer.conf.srclayers().empty() ? sources : Names();
      for (const std::string& source : layer.conf.srclayers()) {
        if (own.contains(source) || own.contains(SplitSource(source).first)) {
          read.push_back(fmt::format("{}.{}", prefix, source));
        } else if (source != kInput) {
          read.push_back(source);
        } else if (sources.empty()) {
          read.push_back(Above(std::span(layers).first(first), layer.conf, place));
        } else {
          read.insert(read.end(), sources.begin(), sources.end());
        }
      }
      layer.conf.mutable_srclayers()->Assign(read.begin(), read.end());
      if (layer.conf.has_name()) layer.conf.set_name(prefix + "." + layer.conf.name());
      layers.push_back(std::move(layer));
    }
    PrefixParams(prefix + ".", std::span(layers).subspan(first));
  }

  // The name of the last of `before`, in each net that has `reader`.
  static std::string Above(std::span<const PlacedLayer> before, const LayerProto& reader,
                           const std::string& place) {
    std::set<std::string> names;
    for (const Phase phase : {Phase::kTrain, Phase::kTest}) {
      const auto above =
          std::find_if(before.rbegin(), before.rend(),
                       [&](const PlacedLayer& layer) { return InNet(layer.conf, phase); });
      if (above != before.rend() && InNet(reader, phase)) names.insert(above->conf.name());
    }
    if (names.size() > 1)
      Fail("{}: the layer above it has another name in each net; give those layers one name",
           place);
    return names.empty() ? kInput : *names.begin();
  }

  static constexpr size_t kDeepest = 32;

  const Job& job_;
  const NetProto& net_;
  std::map<std::string, int> blocks_;
  std::set<std::string> open_, used_, slices_;
  int64_t made_ = 0;
};

}  // namespace

void ExpandBlocks(Job& job) {
  const NetProto& net = job.proto().neuralnet();
  const auto uses_one = [](const LayerProto& layer) {
    return layer.has_block() || layer.has_repeat();
  };
  if (net.block().empty() && std::ranges::none_of(net.layer(), uses_one)) return;
  ReplaceLayers(job, Expander(job).Run());
  job.proto().mutable_neuralnet()->clear_block();
}

}  // namespace lamina

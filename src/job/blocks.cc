#include "job/blocks.h"

#include <algorithm>
#include <map>
#include <set>

#include <span>
#include "core/fail.h"
#include "core/log.h"
#include "core/text.h"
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

// Sets what `layer` leaves out of one block of settings.
void FillIn(const LayerProto& use, const pb::FieldDescriptor& field, LayerProto& layer) {
  const pb::Message& given = use.GetReflection()->GetMessage(use, &field);
  pb::Message& own = *layer.GetReflection()->MutableMessage(&layer, &field);
  const std::unique_ptr<pb::Message> rest(given.New());
  rest->CopyFrom(given);
  for (const pb::FieldDescriptor* set : SetFields(own))
    rest->GetReflection()->ClearField(rest.get(), set);
  own.MergeFrom(*rest);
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
        Append(inner, name, sources, place, layers);
        sources = {outputs[name] = outputs[conf.name()] = layers.back().conf.name()};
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
    if ((made_ += std::ssize(inner)) > kMostLayers)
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
  static constexpr int64_t kMostLayers = 100'000;

  const Job& job_;
  const NetProto& net_;
  std::map<std::string, int> blocks_;
  std::set<std::string> open_, used_;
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

#include "job/lora.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "job/dialect.h"
#include "job/layer_list.h"

namespace lamina {
namespace {

// The ends of the names of an adapted inner product's layers, in their order.
constexpr std::array kLoraLayers{".input", ".base", ".lora_a", ".lora_scale", ".lora_b", ""};

// Whether those layers start at this one.
bool StartsLoraLayers(const std::vector<PlacedLayer>& layers, size_t first) {
  if (first + kLoraLayers.size() > layers.size()) return false;
  const std::string& name = layers[first + kLoraLayers.size() - 1].conf.name();
  return std::ranges::all_of(
      kLoraLayers, [&](const char* end) { return layers[first++].conf.name() == name + end; });
}

std::string WeightNameOf(const LayerProto& layer) {
  return layer.param_size() > 0 && layer.param(0).has_name() ? layer.param(0).name()
                                                             : layer.name() + ".weight";
}

ParamProto& ParamAt(LayerProto& layer, int position) {
  while (layer.param_size() <= position) layer.add_param();
  return *layer.mutable_param(position);
}

class LoraRewriter {
 public:
  explicit LoraRewriter(Job& job) : job_(job), lora_(job.proto().lora()), layers_(LayersOf(job)) {
    for (const PlacedLayer& layer : layers_) {
      if (layer.conf.has_params_of()) lenders_.insert(layer.conf.params_of());
      for (const ParamProto& param : layer.conf.param()) {
        if (param.has_share_from()) shared_params_.insert(param.share_from());
      }
    }
  }

  void Run() {
    LoRAProto& left = *job_.proto().mutable_lora() = {};
    if (lora_.has_merge()) left.set_merge(lora_.merge());
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (!StartsLoraLayers(layers_, i)) continue;
      if (lora_.SerializeAsString() == left.SerializeAsString()) return;
      Fail("{}: the job has its LoRA layers already, so only `merge` can still be set",
           job_.Where("lora"));
    }
    RequireMatches("layer", lora_.layer());
    RequireMatches("train", lora_.train());
    std::vector<PlacedLayer> rewritten;
    for (PlacedLayer layer : layers_) {
      if (!Matches(lora_.train(), layer.conf)) Freeze(layer.conf);
      IsAdapted(layer) ? AddAdapted(layer, rewritten) : rewritten.push_back(layer);
    }
    if (rewritten.size() == layers_.size())
      Fail("{}: the net has no inner product to adapt", job_.Where("lora"));
    ReplaceLayers(job_, std::move(rewritten));
  }

 private:
  using Patterns = google::protobuf::RepeatedPtrField<std::string>;

  static bool Fits(const std::string& pattern, const std::string& name) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  }
  static bool Matches(const Patterns& patterns, const LayerProto& layer) {
    return std::ranges::any_of(
        patterns, [&](const std::string& pattern) { return Fits(pattern, layer.name()); });
  }

  void RequireMatches(const char* field, const Patterns& patterns) const {
    const bool adapts = &patterns == &lora_.layer();
    std::vector<std::string> known;
    for (const PlacedLayer& layer : layers_) {
      if (!adapts || layer.conf.type() == kInnerProduct) known.push_back(layer.conf.name());
    }
    for (int i = 0; i < patterns.size(); ++i) {
      const auto fits = [&](const std::string& name) { return Fits(patterns[i], name); };
      if (std::ranges::any_of(known, fits)) continue;
      Fail("{}: lora's {} is \"{}\", and no {} has such a name{}",
           job_.Where(fmt::format("lora.{}[{}]", field, i)), field, patterns[i],
           adapts ? "inner product" : "layer", Suggest(patterns[i], known));
    }
  }

  static bool Borrows(const LayerProto& layer) {
    return layer.has_params_of() || (layer.param_size() > 0 && layer.param(0).has_share_from());
  }

  // The owner of a shared weight decides how it is stored.
  void Freeze(LayerProto& layer) const {
    if (layer.has_store_conf() || layer.has_params_of()) return;
    layer.set_frozen(true);
    if (Borrows(layer)) return;
    if (layer.type() == kInnerProduct || layer.type() == kEmbedding)
      ParamAt(layer, 0).set_storage(lora_.storage());
  }

  bool IsAdapted(const PlacedLayer& layer) const {
    const LayerProto& conf = layer.conf;
    if (conf.type() != kInnerProduct) return false;
    const bool shares = Borrows(conf) || lenders_.contains(conf.name()) ||
                        shared_params_.contains(WeightNameOf(conf));
    if (lora_.layer().empty()) return !shares && !Matches(lora_.train(), conf);
    if (!Matches(lora_.layer(), conf) || Matches(lora_.train(), conf)) return false;
    if (shares) Fail("{}: it shares its weight, so lora cannot adapt it", PlaceOf(job_, layer));
    return true;
  }

  void AddAdapted(const PlacedLayer& layer, std::vector<PlacedLayer>& to) const {
    const std::string& name = layer.conf.name();
    const InnerProductProto& own = layer.conf.innerproduct_conf();
    const auto add = [&](const char* end, LayerType type,
                         std::initializer_list<const char*> sources) -> LayerProto& {
      LayerProto& added = to.emplace_back(Companion(layer, name + end, type)).conf;
      for (const char* source : sources) added.add_srclayers(name + source);
      if (layer.conf.recompute() && type != kSplit) added.set_recompute(true);
      return added;
    };
    *add(".input", kSplit, {}).mutable_srclayers() = layer.conf.srclayers();

    LayerProto& base = to.emplace_back(layer).conf;
    base.set_name(name + ".base");
    base.clear_srclayers();
    ParamAt(base, 0).set_name(WeightNameOf(layer.conf));
    if (own.bias_term() && !ParamAt(base, 1).has_name()) ParamAt(base, 1).set_name(name + ".bias");

    InnerProductProto& a = *add(".lora_a", kInnerProduct, {".input"}).mutable_innerproduct_conf();
    a.set_num_output(lora_.rank());
    a.set_axis(own.axis());
    a.set_bias_term(false);
    add(".lora_scale", kScale, {}).mutable_scale_conf()->set_factor(lora_.alpha() / lora_.rank());

    LayerProto& b = add(".lora_b", kInnerProduct, {});
    b.mutable_innerproduct_conf()->set_num_output(own.num_output());
    b.mutable_innerproduct_conf()->set_axis(-1);
    b.mutable_innerproduct_conf()->set_bias_term(false);
    InitProto& zeros = *b.add_param()->mutable_init();
    zeros.set_type(kConstant);
    zeros.set_value(0);
    add("", kAdd, {".base", ".lora_b"});
  }

  Job& job_;
  LoRAProto lora_;
  std::vector<PlacedLayer> layers_;
  std::set<std::string> lenders_, shared_params_;
};

class LoraDialect : public Dialect {
 public:
  void ResolvePaths(Job&) const override {}
  void Rewrite(Job& job) const override {
    if (job.proto().has_lora()) LoraRewriter(job).Run();
  }
};

}  // namespace

std::vector<LoraChange> RemoveLora(Job& job) {
  if (!job.proto().has_lora()) return {};
  job.proto().clear_lora();
  const std::vector<PlacedLayer> layers = LayersOf(job);
  std::vector<PlacedLayer> kept;
  std::vector<LoraChange> changes;
  for (size_t i = 0; i < layers.size(); ++i) {
    PlacedLayer& layer = kept.emplace_back(layers[i]);
    if (StartsLoraLayers(layers, i)) {
      const LayerProto& input = layers[i].conf;
      layer = layers[++i];
      const LayerProto& a = layers[++i].conf;
      const LayerProto& scale = layers[++i].conf;
      const LayerProto& b = layers[++i].conf;
      const LoraChange change{WeightNameOf(layer.conf), WeightNameOf(a), WeightNameOf(b),
                              scale.scale_conf().factor(),
                              layer.conf.innerproduct_conf().transpose()};
      // Several nets may each have a layer of this name.
      if (std::ranges::count(changes, change.a, &LoraChange::a) == 0) changes.push_back(change);
      layer.conf.set_name(layers[++i].conf.name());
      *layer.conf.mutable_srclayers() = input.srclayers();
    }
    layer.conf.clear_frozen();
    for (ParamProto& param : *layer.conf.mutable_param()) param.clear_storage();
  }
  ReplaceLayers(job, std::move(kept));
  return changes;
}

LAMINA_REGISTER(registry) { registry.Add<LoraDialect>("lora"); }

}  // namespace lamina

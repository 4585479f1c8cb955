#include "job/blocks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "job/arguments.h"
#include "job/block_catalog.h"
#include "job/block_use.h"
#include "job/layer_list.h"
#include "job/net_spec.h"
#include "job/optional_views.h"

namespace lamina {
namespace {

using Layers = std::vector<PlacedLayer>;
using Names = std::vector<std::string>;

constexpr const char* kInput = "input";

bool InAllNetsOf(const LayerProto& use, const LayerProto& layer) {
  return std::ranges::all_of(
      kPhases, [&](Phase phase) { return !InNet(use, phase) || InNet(layer, phase); });
}

// The list of layers that is being expanded: the job's own, or a block's for one of its uses.
struct Expansion {
  const BlockFile* file;  // Null if it is written in the job.
  std::string path;       // Of the net or the block.
  const Scope& scope;
  std::string use{};      // The whole name of the use: "layer2.0". Empty for the job's own list.
  std::string used_at{};  // The line of the job's own layer that it comes from.
};

// A block's layers under their own names, with the arguments and settings of one use.
struct BlockInstance {
  Layers layers;  // They start with a view of each named input.
  const BlockProto* block = nullptr;
};

class Expander {
 public:
  explicit Expander(const Job& job) : net_(job.proto().neuralnet()), catalog_(job) {}

  Layers Run() {
    Repetition none;
    const Scope no_arguments(none);
    Layers layers = Expand(net_.layer(), {nullptr, "neuralnet", no_arguments}, {});
    RemoveOptionalViews(layers, net_);
    catalog_.WarnOfUnused();
    return layers;
  }

 private:
  // Adds to `layers`.
  Layers Expand(const pb::RepeatedPtrField<LayerProto>& written, const Expansion& in,
                Layers layers) {
    Layers own;
    for (int i = 0; i < written.size(); ++i) own.push_back(Evaluate(written[i], i, in));
    RemoveUnchosen(own);
    std::map<std::string, std::string> outputs;  // Of each use, by its name.
    std::map<std::string, int> mentions;         // As the name of a layer, or an output of the net.
    for (const PlacedLayer& layer : own) {
      ++mentions[layer.conf.name()];
      if (layer.conf.type() == kSlice) slices_.insert(layer.conf.name());
    }
    for (int i = 0; in.use.empty() && i < net_.output_size(); ++i) ++mentions[net_.output(i)];
    for (PlacedLayer& layer : own) {
      const std::string& name = layer.conf.name();
      if (!layer.conf.has_block()) {
        if (layer.conf.has_repeat()) Fail("{}: repeat needs a block", Site(layer, in).Place());
        if (layer.conf.arg_size() > 0) Fail("{}: arg needs a block", Site(layer, in).Place("arg"));
        layer.conf.clear_set();
        layer.conf.clear_when();
        layers.push_back(std::move(layer));
        continue;
      }
      AppendCopies(layer, in, layers, outputs);
      if (mentions[name] > 1) {  // The name must stay: each net may have its own layer of it.
        if (outputs[name] != name) layers.push_back(Companion(layer, name, kSplit));
        outputs.erase(name);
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

  // A layer with its `when` and `set` carried out.
  PlacedLayer Evaluate(const LayerProto& written, int index, const Expansion& in) {
    PlacedLayer layer{written, fmt::format("{}.layer[{}]", in.path, index)};
    const WrittenAt at = Site(layer, in);
    // An error that is found later names the imported file, and the job's line too.
    const auto remember = [&](const std::string& field, const std::string& line) {
      layer.lines[field] = in.file != nullptr ? line + ", used at " + in.used_at : line;
    };
    if (in.file != nullptr) {
      for (auto field = in.file->lines.lower_bound(layer.path);
           field != in.file->lines.end() && field->first.starts_with(layer.path); ++field) {
        remember(field->first.substr(layer.path.size()), in.file->Where(field->first));
      }
    }
    const bool kept = in.scope.Keeps(written, at);
    const auto wanted = [&](const std::string& path) {
      return kept || path == "name" || path == "srclayers" || path == "include" ||
             path == "exclude";
    };
    for (const auto& [field, line] : in.scope.ApplySettings(layer.conf, at, wanted)) {
      remember("." + field, line);
      layer.has_computed_fields = true;
    }
    if (!in.use.empty()) CountBytes(layer, in.used_at);
    const bool no_copies =
        layer.has_computed_fields && layer.conf.has_repeat() && layer.conf.repeat() == 0;
    return kept && !no_copies ? std::move(layer) : OptionalView(layer);
  }

  // `outputs` gets the last layer of the use and of each of its copies.
  void AppendCopies(const PlacedLayer& use, const Expansion& in, Layers& layers,
                    std::map<std::string, std::string>& outputs) {
    const LayerProto& conf = use.conf;
    const std::string place = Site(use, in).Place();
    if (!conf.has_name() && (in.use.empty() || !conf.has_repeat())) Fail("{} needs a name", place);
    if (conf.has_type() || conf.has_user_type() || conf.param_size() > 0)
      Fail("{}: beside block, it can have no type or param", place);
    if (conf.has_repeat() && conf.repeat() < 1)
      Fail("{}: repeat is {}, and must be at least 1", place, conf.repeat());

    Names sources(conf.srclayers().begin(), conf.srclayers().end());
    BlockInstance instance;
    Repetition repetition;
    const Scope in_copy(in.scope, repetition);
    for (; repetition.index < std::max(conf.repeat(), 1); ++repetition.index) {
      std::string name = conf.name();
      if (conf.has_repeat())
        name += fmt::format("{}{}", conf.has_name() ? "." : "", repetition.index);
      if (repetition.index == 0 || repetition.index_was_read)
        instance = Instantiate(use, name, conf.has_repeat() ? in_copy : in.scope, in);
      // Where a block's ends differ between nets, or from one mention to the next, a view stands
      // in.
      const bool starts_vary = !InAllNetsOf(conf, instance.layers.front().conf);
      const bool ends_vary = !InAllNetsOf(conf, instance.layers.back().conf);
      const bool named_inputs = instance.block->input_size() > 0;
      if (!named_inputs && instance.block->optional_input_size() > 0)
        Fail("{}: block \"{}\" has an optional_input, and so must also name its first input", place,
             instance.block->name());
      if (named_inputs) {
        CheckSourceCount(*instance.block, sources, place);
      } else if (sources.size() < 2 && (ends_vary || starts_vary || ReadsSlice(sources, layers))) {
        layers.push_back(Companion(use, name + ".input", kSplit));
        layers.back().conf.mutable_srclayers()->Assign(sources.begin(), sources.end());
        sources = {name + ".input"};
      } else if (starts_vary) {
        Fail("{}: it has several sources, so its block's first layer must be in each of its nets",
             place);
      }
      Append(instance, name, sources, place, layers);
      if (ends_vary) layers.push_back(Companion(use, name, kSplit));
      // The next copy reads this one, and the same further inputs.
      if (!named_inputs || sources.empty()) sources.resize(1);
      sources[0] = outputs[name] = outputs[conf.name()] = layers.back().conf.name();
    }
  }

  static void CheckSourceCount(const BlockProto& block, const Names& sources,
                               const std::string& place) {
    const int64_t further = std::max<int64_t>(std::ssize(sources), 1) - block.input_size();
    if (further >= 0 && further <= block.optional_input_size()) return;
    Fail("{}: block \"{}\" has {} ({}){}, and srclayers names {}", place, block.name(),
         Plural(block.input_size(), "input"), fmt::join(block.input(), ", "),
         block.optional_input().empty()
             ? ""
             : fmt::format(" and optionally {}", fmt::join(block.optional_input(), ", ")),
         sources.size());
  }

  // Each mention of a slice that names no output would take its next part.
  bool ReadsSlice(const Names& sources, const Layers& above) const {
    return sources.empty() ? !above.empty() && above.back().conf.type() == kSlice
                           : slices_.contains(sources[0]);
  }

  // `name` is that of the use, or of one of its copies.
  BlockInstance Instantiate(const PlacedLayer& layer, const std::string& name, const Scope& scope,
                            const Expansion& in) {
    const WrittenAt at = Site(layer, in);
    const std::string place = at.Place();
    LayerProto use = layer.conf;
    if (use.has_repeat())  // Each copy has its own index.
      scope.ApplySettings(use, at, [](const std::string& path) { return path != "repeat"; });
    const BlockCatalog::Entry& entry = *At(place, [&] { return &catalog_.Use(use.block()); });
    const BlockProto& block = *entry.conf;
    if (!open_.insert(block.name()).second)
      Fail("{}: block \"{}\" holds itself", place, block.name());
    if (open_.size() > kDeepest) Fail("{}: blocks may be nested at most {} deep", place, kDeepest);

    const std::string whole_name = Dotted(in.use, name);
    const std::string used_at = in.use.empty() ? at.line_of("") : in.used_at;
    const WrittenAt block_at{
        LinesOf(entry.file, entry.path),
        fmt::format(R"(block "{}" as "{}" ({}))", block.name(), whole_name, used_at)};
    CountBytes(use.ByteSizeLong() + block.ByteSizeLong(), place);
    const Scope arguments(block, block_at, use, at, scope);
    Layers layers = Expand(block.layer(), {entry.file, entry.path, arguments, whole_name, used_at},
                           InputViews(block, layer));
    open_.erase(block.name());

    for (const pb::FieldDescriptor* field : FillInSettings(use, layers))
      Warn("{}: {} has no effect on any layer of its block", place, Spelling(*field));
    return {std::move(layers), &block};
  }

  // A view of each named input, and last one of the first again, for the block's first layer.
  static Layers InputViews(const BlockProto& block, const PlacedLayer& use) {
    Layers views;
    const auto add = [&](const std::string& name) {
      PlacedLayer view{{}, use.path, use.lines};
      view.conf.set_name(name);
      views.push_back(OptionalView(view));
    };
    for (const std::string& name : block.input()) add(name == kInput ? name + ".0" : name);
    if (!views.empty()) {
      add(kInput);
      views.back().conf.add_srclayers(views.front().conf.name());
    }
    return views;
  }

  void Append(const BlockInstance& instance, const std::string& prefix, const Names& sources,
              const std::string& place, Layers& layers) {
    made_ += std::ssize(instance.layers);
    if (made_ > kMostLayers)
      Fail("{}: blocks may make at most {} layers", place, FormatCount(kMostLayers));
    std::set<std::string> own;
    for (const PlacedLayer& layer : instance.layers) own.insert(layer.conf.name());
    const size_t first = layers.size();
    const size_t inputs = instance.block->input_size();
    const auto& optional = instance.block->optional_input();
    for (PlacedLayer layer : instance.layers) {
      const size_t position = layers.size() - first;
      Names read;
      if (position < std::min(inputs, sources.size())) {
        read = {sources[position]};
      } else if (position == 0 && layer.conf.srclayers().empty()) {
        read = sources;
      }
      for (const std::string& source : layer.conf.srclayers()) {
        if (own.contains(source) || own.contains(SplitSource(source).first)) {
          read.push_back(fmt::format("{}.{}", prefix, source));
        } else if (const auto name = std::ranges::find(optional, source); name != optional.end()) {
          const size_t given = inputs + (name - optional.begin());
          if (given < sources.size()) {
            read.push_back(sources[given]);
          } else if (read.empty()) {
            Fail("{}: its layer \"{}\" cannot do without the input \"{}\"; name that in srclayers",
                 place, layer.conf.name(), source);
          }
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
      CountBytes(layer, place);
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

  WrittenAt Site(const PlacedLayer& layer, const Expansion& in) const {
    std::string owner = fmt::format("layer \"{}\"", layer.conf.name());
    if (!in.use.empty()) owner += fmt::format(" in \"{}\" ({})", in.use, in.used_at);
    return {LinesOf(in.file, layer.path), owner};
  }

  std::function<std::string(const std::string&)> LinesOf(const BlockFile* file,
                                                         const std::string& path) const {
    return [this, file, path](const std::string& field) {
      return catalog_.Where(file, Dotted(path, field));
    };
  }

  static std::string Dotted(const std::string& start, const std::string& end) {
    return start.empty() || end.empty() ? start + end : start + "." + end;
  }

  // Few layers can still take much memory and time, if they are large.
  void CountBytes(size_t bytes, const std::string& place) {
    bytes_ += static_cast<int64_t>(bytes);
    if (bytes_ > kMostBytes)
      Fail("{}: blocks may expand to at most {}", place, FormatBytes(kMostBytes));
  }

  void CountBytes(const PlacedLayer& layer, const std::string& place) {
    size_t bytes = layer.conf.ByteSizeLong();
    for (const auto& [field, line] : layer.lines) bytes += field.size() + line.size();
    CountBytes(bytes, place);
  }

  static constexpr size_t kDeepest = 32;
  static constexpr int64_t kMostBytes = 256'000'000;

  const NetProto& net_;
  BlockCatalog catalog_;
  std::set<std::string> open_, slices_;
  int64_t made_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

bool UsesBlocks(const NetProto& net) {
  return net.block_size() + net.import_size() > 0 ||
         std::ranges::any_of(net.layer(), [](const LayerProto& layer) {
           return layer.has_block() || layer.has_repeat() || layer.has_when() ||
                  layer.arg_size() + layer.set_size() > 0;
         });
}

void ExpandBlocks(Job& job) {
  if (!UsesBlocks(job.proto().neuralnet())) return;
  ReplaceLayers(job, Expander(job).Run());
  job.proto().mutable_neuralnet()->clear_block();
  job.proto().mutable_neuralnet()->clear_import();
}

}  // namespace lamina

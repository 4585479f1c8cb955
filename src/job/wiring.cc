#include "job/wiring.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <map>
#include <queue>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "formula/constants.h"
#include "job/padding.h"

namespace lamina {
namespace {

class Wirer {
 public:
  Wirer(const Job& job, Phase phase, std::vector<LayerSpec> layers)
      : job_(job), phase_(phase), layers_(std::move(layers)) {}

  NetSpec Run() && {
    for (int i = 0; i < size(); ++i) Index(i);
    for (int i = 0; i < size(); ++i) Connect(i);
    for (LayerSpec& layer : layers_) {
      if (IsClassMetric(layer)) InheritFromLoss(layer);
      if (TakesLabels(layer)) TypeWrittenLabels(layer);
    }
    CheckNamedArrays();
    const std::vector<int> order = Order();
    std::vector<int> position(size());
    for (int i = 0; i < size(); ++i) position[order[i]] = i;
    NetSpec net{phase_, {}};
    for (const int i : order) {
      for (Link& source : layers_[i].sources) source.layer = position[source.layer];
      net.layers.push_back(std::move(layers_[i]));
    }
    AllowForPadding(net);
    return net;
  }

 private:
  int size() const { return static_cast<int>(layers_.size()); }

  void Index(int i) {
    const LayerSpec& layer = layers_[i];
    if (const auto [first, fresh] = by_name_.emplace(layer.name(), i); !fresh) {
      Fail("{}: the {} net has a layer of this name already, at {}; rename one, or use include",
           layer.place, NameOf(phase_), job_.Where(LayerPath(layers_[first->second].index)));
    }
    if (layer.role == Role::kInput && !layer.is_named_array()) inputs_.push_back(i);
  }

  void Connect(int i) {
    LayerSpec& layer = layers_[i];
    if (layer.role == Role::kInput) {
      if (layer.conf.srclayers_size() > 0) Fail("{}: an input layer has no sources", layer.place);
      return;
    }
    for (int s = 0; s < layer.conf.srclayers_size(); ++s)
      layer.sources.push_back(Resolve(layer, s));
    if (layer.sources.empty() && layer.conf.type() == kParameter && !inputs_.empty())
      layer.sources.push_back({inputs_[0]});
    if (layer.sources.empty()) {
      int above = i - 1;
      while (above >= 0 && layers_[above].is_named_array()) --above;
      if (above < 0) Fail("{}: it has no srclayers, and no layer stands above it", layer.place);
      layer.sources.push_back({above, NextOutput(above)});
    }
    if (TakesLabels(layer) && layer.sources.size() == 1) {
      layer.sources.push_back({LabelledInput(layer), Link::kLabels});
    }
  }

  void CheckNamedArrays() const {
    std::vector<bool> read(size());
    for (const LayerSpec& layer : layers_) {
      for (const Link& source : layer.sources) {
        read[source.layer] = true;
        if (source.output != 0 || !layers_[source.layer].is_array_of_labels()) continue;
        Fail(
            "{}: it reads \"{}\" as features, and that is an array of labels; only a loss's second "
            "source takes labels. For weights and features, give the array a path, and no "
            "label_path",
            layer.place, layers_[source.layer].name());
      }
    }
    for (int i = 0; i < size() && phase_ == Phase::kTrain; ++i) {
      if (layers_[i].is_named_array() && !read[i])
        Warn("{}: no layer names this array in its srclayers, so training does not use it",
             layers_[i].place);
    }
  }

  // The loss may be one that only the train net has.
  void InheritFromLoss(LayerSpec& metric) const {
    const LayerSpec& labels = layers_[metric.sources[1].layer];
    LayerProto& conf = metric.conf;
    for (const LayerProto& loss : job_.proto().neuralnet().layer()) {
      const bool same_labels =
          loss.srclayers_size() < 2
              ? labels.role == Role::kInput
              : loss.srclayers(1) == labels.name() || loss.srclayers(1) == labels.name() + ":1";
      if (!same_labels) continue;
      const SoftmaxLossProto& own = loss.softmaxloss_conf();
      if (conf.type() == kAccuracy && own.has_axis() && !conf.argsort_conf().has_axis())
        conf.mutable_argsort_conf()->set_axis(own.axis());
      if (conf.type() == kIoU && own.has_ignore_label() && !conf.iou_conf().has_ignore_label())
        conf.mutable_iou_conf()->set_ignore_label(own.ignore_label());
    }
  }

  static bool IsClassMetric(const LayerSpec& layer) {
    return layer.conf.type() == kAccuracy || layer.conf.type() == kIoU;
  }

  // A list of images and a table of texts have labels whose numbers could be classes or targets.
  void TypeWrittenLabels(const LayerSpec& loss) {
    if (loss.sources.size() < 2 || loss.sources[1].output == 0) return;
    const LayerType type = loss.conf.type();
    constexpr std::array kOfTargets{kMSELoss,   kEuclideanLoss, kMAELoss,
                                    kHuberLoss, kQuantileLoss,  kPoissonLoss};
    const bool targets = std::ranges::count(kOfTargets, type) > 0;
    if (!targets && type != kSoftmaxLoss && type != kNLLLoss) return;
    LayerProto& input = layers_[loss.sources[1].layer].conf;
    if (input.type() == kImageFolderInput && !input.image_conf().has_targets())
      input.mutable_image_conf()->set_targets(targets);
    if (input.text_conf().has_label_column() && !input.text_conf().has_targets())
      input.mutable_text_conf()->set_targets(targets);
  }

  static bool TakesLabels(const LayerSpec& layer) {
    if (layer.conf.type() == kFormulaLoss) {
      const FormulaProto& own = layer.conf.formula_conf();
      if (own.input_size() > 0) return own.input_size() > 1;
      return layer.conf.srclayers_size() > 1 ||
             std::ranges::count(formula::NamesIn(own.expression()), "y") > 0;
    }
    return layer.role == Role::kLoss || IsClassMetric(layer);
  }

  // Readers of a slice that name no output take its parts in turn.
  int NextOutput(int source) {
    return layers_[source].conf.type() == kSlice ? parts_taken_[source]++ : 0;
  }

  Link Resolve(const LayerSpec& layer, int s) {
    const std::string& name = layer.conf.srclayers(s);
    if (const auto found = by_name_.find(name); found != by_name_.end()) {
      const bool labels =
          s == 1 && TakesLabels(layer) && layers_[found->second].role == Role::kInput;
      return {found->second, labels ? Link::kLabelsIfAny : NextOutput(found->second)};
    }
    if (const size_t colon = name.rfind(':'); colon != std::string::npos) {
      const auto found = by_name_.find(name.substr(0, colon));
      int output = -1;
      const char* end = name.data() + name.size();
      const bool numbered = std::from_chars(name.data() + colon + 1, end, output).ptr == end;
      if (found != by_name_.end() && numbered && output >= 0) return {found->second, output};
    }
    std::vector<std::string> known;
    for (const LayerSpec& other : layers_) {
      if (&other != &layer) known.push_back(other.name());
    }
    const auto& all = job_.proto().neuralnet().layer();
    const bool elsewhere = std::any_of(all.begin(), all.end(),
                                       [&](const LayerProto& conf) { return conf.name() == name; });
    Fail(R"({}: layer "{}": its source "{}" is not a layer of the {} net{})",
         job_.Where(fmt::format("{}.srclayers[{}]", LayerPath(layer.index), s)), layer.name(), name,
         NameOf(phase_),
         elsewhere ? "; see that layer's include or exclude" : Suggest(name, known));
  }

  int LabelledInput(const LayerSpec& layer) const {
    if (inputs_.size() == 1) return inputs_[0];
    std::vector<int> labelled;
    std::copy_if(inputs_.begin(), inputs_.end(), std::back_inserter(labelled),
                 [&](int i) { return layers_[i].conf.store_conf().has_label_path(); });
    if (labelled.size() != 1) {
      Fail("{}: {} have labels; name the one that is meant as its second source", layer.place,
           Plural(std::ssize(labelled), "input layer"));
    }
    return labelled[0];
  }

  // Kahn's algorithm, taking the earliest layer that is ready.
  std::vector<int> Order() const {
    std::vector<size_t> waiting(size());
    std::vector<std::vector<int>> consumers(size());
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int i = 0; i < size(); ++i) {
      waiting[i] = layers_[i].sources.size();
      for (const Link& source : layers_[i].sources) consumers[source.layer].push_back(i);
      if (waiting[i] == 0) ready.push(i);
    }
    std::vector<int> order;
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (const int consumer : consumers[order.back()]) {
        if (--waiting[consumer] == 0) ready.push(consumer);
      }
    }
    if (std::ssize(order) < size()) RefuseCycle(waiting);
    return order;
  }

  // Every layer that still waits has a source that still waits, so following those comes round.
  [[noreturn]] void RefuseCycle(const std::vector<size_t>& waiting) const {
    const auto stuck_source = [&](int i) {
      const std::vector<Link>& sources = layers_[i].sources;
      return std::find_if(sources.begin(), sources.end(),
                          [&](const Link& source) { return waiting[source.layer] > 0; })
          ->layer;
    };
    int start = 0;
    while (waiting[start] == 0) ++start;
    for (std::vector<bool> seen(size()); !seen[start]; start = stuck_source(start)) {
      seen[start] = true;
    }
    std::string cycle = layers_[start].name();
    for (int i = stuck_source(start);; i = stuck_source(i)) {
      cycle += " <- " + layers_[i].name();
      if (i == start) break;
    }
    Fail("{}: its sources form a cycle: {}", layers_[start].place, cycle);
  }

  const Job& job_;
  Phase phase_;
  std::vector<LayerSpec> layers_;
  std::map<std::string, int> by_name_;
  std::vector<int> inputs_;
  std::map<int, int> parts_taken_;
};

}  // namespace

NetSpec Wire(const Job& job, Phase phase, std::vector<LayerSpec> layers) {
  return Wirer(job, phase, std::move(layers)).Run();
}

std::string LayerPath(int index) { return fmt::format("neuralnet.layer[{}]", index); }

}  // namespace lamina

#include "model/prediction.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "layers/probabilities.h"

namespace lamina {
namespace {

int FindTarget(const NetSpec& net, const std::string& name) {
  const std::vector<LayerSpec>& layers = net.layers;
  auto found = std::find_if(layers.begin(), layers.end(), [&](const LayerSpec& layer) {
    return name.empty() ? layer.role == Role::kLoss : layer.name() == name;
  });
  if (found == layers.end() && !name.empty()) {  // A use of a block stands for its last layer.
    for (auto layer = layers.begin(); layer != layers.end(); ++layer) {
      if (layer->name().starts_with(name + ".")) found = layer;
    }
  }
  if (found == layers.end() && !name.empty()) {
    std::vector<std::string> known;
    known.reserve(layers.size());
    for (const LayerSpec& layer : layers) known.push_back(layer.name());
    Fail("the model has no layer \"{}\"{}", name, Suggest(name, known));
  }
  if (found == layers.end()) {
    while ((--found)->role == Role::kOutput) {  // The first layer is an input, so this ends.
    }
  }
  return static_cast<int>(found - layers.begin());
}

// Adds the output that a layer stands for. A loss that takes logits is replaced by its activation.
void AddOutput(Prediction& prediction, int index, bool raw) {
  using Kind = Prediction::Kind;
  LayerSpec& target = prediction.net.layers[index];
  Prediction::Output& output = prediction.outputs.emplace_back(Prediction::Output{target.name()});
  Link& result = prediction.results.emplace_back(Link{index});
  if (target.role == Role::kInput) return;
  const auto layer = Registry::Global().Create<Layer>(target.type);
  if (target.role != Role::kLoss) {
    const auto* last = dynamic_cast<const MayGiveProbabilities*>(layer.get());
    if (!raw && last != nullptr && !target.conf.softmax_conf().has_axis() &&
        last->OutputWith(target.conf) == MayGiveProbabilities::Gives::kSoftmax)
      output.kind = Kind::kProbabilities;
    return;
  }
  if (target.sources.size() > 1 && target.sources[1].output != 0)
    output.labels = prediction.net.layers[target.sources[1].layer].name();
  const LossLayer::Scores scores = dynamic_cast<LossLayer&>(*layer).scores();
  if (scores == LossLayer::Scores::kValues || scores == LossLayer::Scores::kLogProbabilities) {
    if (scores != LossLayer::Scores::kValues) output.kind = Kind::kLogProbabilities;
    result = target.sources[0];
    return;
  }
  const bool softmax = scores == LossLayer::Scores::kLogits;
  output.kind = softmax ? Kind::kProbabilities : Kind::kEachLabel;
  LayerProto last;
  last.set_name(target.name());
  last.set_type(softmax ? kSoftmax : kSigmoid);
  if (target.conf.softmaxloss_conf().has_axis())
    last.mutable_softmax_conf()->set_axis(target.conf.softmaxloss_conf().axis());
  target = {last,         target.index, LayerType_Name(last.type()),
            Role::kOther, target.place, {target.sources[0]}};
}

}  // namespace

std::vector<DataSpec> Prediction::Batches(DType master) const {
  std::vector<DataSpec> batches;
  for (const LayerSpec* layer : net.Inputs()) {
    const StoreProto& store = layer->conf.store_conf();
    const Shape row(std::vector<int64_t>(store.shape().begin(), store.shape().end()));
    batches.push_back({{row.Batched(store.batchsize_size() > 0 ? store.batchsize(0) : 1),
                        store.integers() ? DType::kInt32 : master}});
  }
  return batches;
}

Prediction PredictionOf(const Job& job, const std::string& layer) {
  const auto& names = job.proto().neuralnet().output();
  Prediction prediction{SelectInferenceNet(job), {}, {}, layer.empty() && !names.empty()};
  if (!prediction.listed) AddOutput(prediction, FindTarget(prediction.net, layer), !layer.empty());
  for (int i = 0; prediction.listed && i < names.size(); ++i) {
    At(job.Where(fmt::format("neuralnet.output[{}]", i)), [&] {
      if (std::ranges::count(names, names[i]) > 1) Fail("output \"{}\" is listed twice", names[i]);
      AddOutput(prediction, FindTarget(prediction.net, names[i]), false);
      prediction.outputs.back().name = names[i];
    });
  }
  prediction.net = Ancestry(prediction.net, prediction.results);
  return prediction;
}

std::vector<std::string> HeadsOf(const Job& job) {
  if (!job.proto().neuralnet().output().empty()) return {};
  std::vector<std::string> heads;
  std::set<std::pair<std::string, int>> scored;  // Layers and their outputs.
  std::set<std::string> on_the_way;
  const NetSpec inference = SelectInferenceNet(job);
  const auto add = [&](const NetSpec& net, const LayerSpec& loss) {
    std::vector<Link> source{loss.sources[0]};
    if (!scored.emplace(net.layers[source[0].layer].name(), source[0].output).second) return;
    heads.push_back(loss.name());
    for (const LayerSpec& layer : Ancestry(net, source).layers) on_the_way.insert(layer.name());
  };
  const auto is_loss = [](const LayerSpec& layer) {
    return layer.role == Role::kLoss && !layer.sources.empty();
  };
  for (const LayerSpec& layer : inference.layers) {
    if (is_loss(layer)) add(inference, layer);
  }
  const auto is_inferred = [&](const std::string& name) {
    return std::ranges::count(inference.layers, name, &LayerSpec::name) > 0;
  };
  const NetSpec trained = *SelectNet(job, Phase::kTrain);
  for (const LayerSpec& layer : trained.layers) {
    if (!is_loss(layer) || is_inferred(layer.name())) continue;
    const auto has_source = [&](const Link& link) {
      return is_inferred(trained.layers[link.layer].name());
    };
    if (std::ranges::all_of(layer.sources, has_source) &&
        !on_the_way.contains(trained.layers[layer.sources[0].layer].name()))
      add(trained, layer);
  }
  return heads;
}

}  // namespace lamina

#include "model/prediction.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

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

Prediction UpTo(const NetSpec& net, Link link, Prediction::Kind kind) {
  NetSpec part = Ancestry(net, link.layer);
  const int last = static_cast<int>(part.layers.size()) - 1;
  return {std::move(part), {last, link.output}, kind};
}

}  // namespace

std::vector<DataSpec> Prediction::Batches(DType real) const {
  std::vector<DataSpec> batches;
  for (const LayerSpec* layer : net.Inputs()) {
    const StoreProto& store = layer->conf.store_conf();
    const Shape row(std::vector<int64_t>(store.shape().begin(), store.shape().end()));
    batches.push_back({{row.Batched(store.batchsize_size() > 0 ? store.batchsize(0) : 1), real}});
  }
  return batches;
}

Prediction PredictionOf(NetSpec net, const std::string& layer) {
  using Kind = Prediction::Kind;
  const int index = FindTarget(net, layer);
  LayerSpec& target = net.layers[index];
  if (target.role != Role::kLoss) {
    const bool softmax = (target.type == "kSoftmax" || target.type == "kCudnnSoftmax") &&
                         !target.conf.softmax_conf().has_axis();
    return UpTo(net, {index}, softmax && layer.empty() ? Kind::kProbabilities : Kind::kValues);
  }
  const auto loss = Registry::Global().Create<Layer>(target.type);
  const LossLayer::Scores scores = dynamic_cast<LossLayer&>(*loss).scores();
  if (scores == LossLayer::Scores::kValues) {
    Prediction values = UpTo(net, target.sources[0], Kind::kValues);
    values.of_labels = target.sources.size() > 1 && target.sources[1].output != 0;
    return values;
  }
  if (scores == LossLayer::Scores::kLogProbabilities)
    return UpTo(net, target.sources[0], Kind::kLogProbabilities);

  const bool softmax = scores == LossLayer::Scores::kLogits;
  LayerProto last;
  last.set_name(target.name());
  last.set_type(softmax ? kSoftmax : kSigmoid);
  if (target.conf.softmaxloss_conf().has_axis())
    last.mutable_softmax_conf()->set_axis(target.conf.softmaxloss_conf().axis());
  target = {last,         target.index, LayerType_Name(last.type()),
            Role::kOther, target.place, {target.sources[0]}};
  return UpTo(net, {index}, softmax ? Kind::kProbabilities : Kind::kEachLabel);
}

}  // namespace lamina

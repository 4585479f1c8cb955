#include "train/loss_checks.h"

#include <map>
#include <optional>

#include "base/log.h"
#include "layers/probabilities.h"

namespace lamina {
namespace {

using Gives = MayGiveProbabilities::Gives;

// What a layer's output holds, and the layer that made it so.
struct ScoresOrigin {
  Gives gives;
  const LayerSpec* layer;
};
using ScoresOrigins = std::vector<std::optional<ScoresOrigin>>;  // By layer; nothing if unknown.

// A layer that does not say gives scores if it has params. Otherwise it is taken to move or average
// its sources, and so to keep what they are, unless it is a formula or comes from a plugin.
std::optional<ScoresOrigin> OriginOf(const Node& node, const Layer& plain,
                                     const ScoresOrigins& earlier) {
  const LayerSpec& layer = *node.spec;
  if (const auto* says = dynamic_cast<const MayGiveProbabilities*>(&plain))
    return ScoresOrigin{says->OutputWith(layer.conf), &layer};
  const bool is_users = layer.conf.type() == kFormula || layer.conf.has_user_type();
  if (layer.sources.empty() || (is_users && node.computes())) return std::nullopt;
  if (!node.declared.params.empty()) return ScoresOrigin{Gives::kScores, &layer};
  const std::optional<ScoresOrigin>& first = earlier[layer.sources[0].layer];
  const auto is_alike = [&](const Link& source) {
    return earlier[source.layer] && earlier[source.layer]->gives == first->gives;
  };
  return first && std::ranges::all_of(layer.sources, is_alike) ? first : std::nullopt;
}

const char* NounOf(Gives gives) {
  switch (gives) {
    case Gives::kSoftmax:
      return "a softmax";
    case Gives::kLogSoftmax:
      return "a log-softmax";
    case Gives::kSigmoid:
      return "a sigmoid";
    case Gives::kScores:
      break;
  }
  return "raw scores";
}

void CheckLoss(const LayerSpec& loss, LossLayer::Scores expected, const ScoresOrigin& origin) {
  using enum LossLayer::Scores;
  const std::string& name = origin.layer->name();
  if (expected == kValues) return;
  if (expected == kLogProbabilities) {
    if (origin.gives == Gives::kLogSoftmax) return;
    Warn("{}: it needs log-probabilities, and layer \"{}\" gives {}; {}", loss.place, name,
         NounOf(origin.gives),
         origin.gives == Gives::kScores
             ? "put a kLogSoftmax between them, or make the loss a kSoftmaxLoss"
             : "make that layer a kLogSoftmax");
    return;
  }
  // A softmax of log-probabilities gives the same probabilities back.
  if (origin.gives == Gives::kScores || (expected == kLogits && origin.gives == Gives::kLogSoftmax))
    return;
  Warn(
      "{0}: it applies its own {1}, and layer \"{2}\" has already applied {3}, so the net will "
      "learn badly; remove \"{2}\", since predictions are probabilities without it",
      loss.place, expected == kLogits ? "softmax" : "sigmoid", name, NounOf(origin.gives));
}

}  // namespace

void WarnOfMismatchedLosses(const Plan& plan) {
  std::map<const LayerSpec*, const Node*> nodes;
  for (const Node& node : plan.nodes) nodes[node.spec] = &node;
  ScoresOrigins origins;
  for (const LayerSpec& layer : plan.spec.layers) {
    if (layer.role == Role::kInput) {
      origins.emplace_back();
      continue;
    }
    // The node's own layer may be a fusion, so this asks the plain one.
    const auto plain = Registry::Global().Create<Layer>(layer.type);
    const auto* loss = dynamic_cast<const LossLayer*>(plain.get());
    if (loss != nullptr && !layer.sources.empty() && origins[layer.sources[0].layer])
      CheckLoss(layer, loss->scores(), *origins[layer.sources[0].layer]);
    origins.push_back(loss != nullptr ? std::nullopt
                                      : OriginOf(*nodes.at(&layer), *plain, origins));
  }
}

}  // namespace lamina

#include "report/loss_kind.h"

#include <algorithm>

namespace lamina {

bool PicksOneClass(const Node& node) {
  if (node.declared.class_labels.empty()) return false;
  if (node.spec->role != Role::kLoss) return true;
  // The node's own layer may be a fusion or an adapter, so this asks the plain one.
  const auto plain = Registry::Global().Create<Layer>(node.spec->type);
  return dynamic_cast<const LossLayer&>(*plain).scores() != LossLayer::Scores::kSigmoidLogits;
}

bool IsRegressionLoss(const Node& node) {
  const Declaration& declared = node.declared;
  return node.spec->role == Role::kLoss && declared.class_labels.empty() &&
         std::ranges::count(declared.metrics, "rmse") > 0 && declared.sources.size() == 2 &&
         declared.sources[0].shape.size() == declared.sources[1].shape.size();
}

}  // namespace lamina

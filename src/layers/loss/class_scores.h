#pragma once

#include "lamina/layer.h"
#include "layers/device_constant.h"
#include "layers/lowerable.h"
#include "ops/cross_entropy.h"

namespace lamina {

class SoftmaxLossProto;

// What the layers that compare scores with class labels share. A row has one label, or one for each
// time step (scores [B, T, C]), or one for each pixel (scores [B, C, H, W]).
class ClassScores {
 public:
  // Checks the first two sources against the settings.
  void Setup(const SoftmaxLossProto& conf, SetupContext& net);
  // The same, for scores of that shape which the layer makes itself.
  void Setup(const SoftmaxLossProto& conf, SetupContext& net, const Shape& x);
  // The op with the sources filled in, and no results requested.
  CrossEntropyOp TaskOf(const Pass& pass);
  // The layer's last metric is the accuracy.
  Lowerable::Lowered Lower(persistent::Builder& net, const Lowerable::Operands& layer,
                           bool has_loss) const;

  const SetupContext::ClassLabels& labels() const { return labels_; }
  bool has_one_label() const { return axis_ == 0; }

 private:
  ClassLabels rule_;
  SetupContext::ClassLabels labels_{};
  DeviceConstant weights_;
  int axis_ = 0;
};

}  // namespace lamina

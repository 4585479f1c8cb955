#include "layers/loss/softmax_loss.h"

#include "lamina/job.pb.h"
#include "layers/formula/lower.h"
#include "layers/fusion.h"
#include "layers/loss/loss_formulas.h"

namespace lamina {
namespace {

// In training, softmax, loss and gradient become one pass.
class SoftmaxLossFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    const auto* loss = chain.At<SoftmaxLossLayer>(0);
    if (loss == nullptr || loss->is_general()) return {};
    if (!chain.source_is_trainable || chain.entries[0].output_is_read) return {};
    auto fused = std::make_unique<SoftmaxLossLayer>();
    fused->Defer();
    return {1, std::move(fused)};
  }
};

}  // namespace

void SoftmaxLossLayer::Setup(const LayerProto& conf, SetupContext& net) {
  const SoftmaxLossProto& own = (replaced_ != nullptr ? *replaced_ : conf).softmaxloss_conf();
  if (auto formula = CrossEntropyFormula(own, net, ClassInput::kLogits)) {
    general_.emplace(*std::move(formula), net);
    return;
  }
  classes_.Setup(own, net);
  const Shape& x = net.source(0).shape;
  if (replaced_ == nullptr) {
    net.AddOutput(classes_.has_one_label() ? Shape{x[0], x.row_size()} : x);
  } else if (!deferred_) {
    net.AddScratch(net.source(0));
  }
  net.AddMetric("loss");
  net.AddMetric("accuracy");
  net.GradientReads(Reads::kSources);
}

CrossEntropyOp SoftmaxLossLayer::TaskOf(const Pass& pass, bool metrics) {
  CrossEntropyOp task = classes_.TaskOf(pass);
  task.softmax = true;
  task.loss = metrics ? pass.metric(0) : nullptr;
  task.accuracy = metrics ? pass.metric(1) : nullptr;
  return task;
}

void SoftmaxLossLayer::ComputeFeature(Phase, const Pass& pass) {
  if (general_) return general_->Forward(pass);
  if (deferred_) return;
  CrossEntropyOp task = TaskOf(pass, true);
  task.probabilities = replaced_ != nullptr ? &pass.buffer(0) : &pass.output(0);
  RunOp(task);
}

void SoftmaxLossLayer::ComputeGradient(const Pass& pass) {
  if (general_) return general_->Backward(pass);
  CrossEntropyOp task = TaskOf(pass, deferred_);
  task.gradient = &pass.source_grad(0);
  RunOp(task);
}

Lowerable::Lowered SoftmaxLossLayer::Lower(Builder& net, const Operands& layer) const {
  return general_ ? LowerFormula(general_->last(), net, layer) : classes_.Lower(net, layer, true);
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<SoftmaxLossLayer>(
      registry, "kSoftmaxLoss",
      {.summary = "Softmax and cross-entropy against class labels, with accuracy",
       .settings = {"softmaxloss_conf"}});
  AddForEveryDevice<SoftmaxLossFusion>(registry, "fuse_loss", {});
}

}  // namespace lamina

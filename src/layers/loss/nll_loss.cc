// The negative log-likelihood of log-probabilities x, as PyTorch's nll_loss.
//   loss = scale * mean(-x[label])      dx = -scale * one_hot(label) / labels
#include "lamina/job.pb.h"
#include "layers/formula/computation.h"
#include "layers/fusion.h"
#include "layers/loss/loss_formulas.h"
#include "layers/loss/softmax_loss.h"
#include "layers/neuron/softmax.h"

namespace lamina {
namespace {

class NllLossLayer : public Floating<LossLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    if (auto formula =
            CrossEntropyFormula(conf.softmaxloss_conf(), net, ClassInput::kLogProbabilities)) {
      general_.emplace(*std::move(formula), net);
      return;
    }
    classes_.Setup(conf.softmaxloss_conf(), net);
    net.AddMetric("loss");
    net.AddMetric("accuracy");
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    if (general_) return general_->Forward(pass);
    CrossEntropyOp task = classes_.TaskOf(pass);
    task.loss = pass.metric(0);
    task.accuracy = pass.metric(1);
    RunOp(task);
  }

  void ComputeGradient(const Pass& pass) override {
    if (general_) return general_->Backward(pass);
    CrossEntropyOp task = classes_.TaskOf(pass);
    task.gradient = &pass.source_grad(0);
    RunOp(task);
  }

  Scores scores() const override { return Scores::kLogProbabilities; }
  bool has_one_label() const { return !general_ && classes_.has_one_label(); }

 private:
  ClassScores classes_;
  std::optional<FormulaComputation> general_;  // Set if there are soft targets or row weights.
};

// After a log-softmax over whole rows, the pair is a softmax loss.
class LogSoftmaxLossFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    const auto* first = chain.At<SoftmaxLayer>(0);
    const auto* loss = chain.At<NllLossLayer>(1);
    if (first == nullptr || loss == nullptr || !first->is_log_over_whole_rows() ||
        !loss->has_one_label())
      return {};
    auto fused = std::make_unique<SoftmaxLossLayer>();
    fused->Replace(*chain.entries[1].conf);
    if (chain.source_is_trainable) fused->Defer();
    return {2, std::move(fused)};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<NllLossLayer>(
      registry, "kNLLLoss",
      {.summary = "The negative log-likelihood of log-probabilities, with accuracy",
       .settings = {"softmaxloss_conf"}});
  AddForEveryDevice<LogSoftmaxLossFusion>(registry, "fuse_log_softmax", {});
}

}  // namespace lamina

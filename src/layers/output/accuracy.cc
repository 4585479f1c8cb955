// Reports the fraction of labels that are among their k best scores.
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/formula/computation.h"
#include "layers/formula/lower.h"
#include "layers/loss/class_scores.h"
#include "layers/loss/loss_formulas.h"

namespace lamina {
namespace {

class AccuracyLayer : public Floating<OutputLayer>, public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    const ArgSortProto& own = conf.argsort_conf();
    SoftmaxLossProto as_loss;
    as_loss.set_topk(own.topk());
    if (own.has_ignore_label()) as_loss.set_ignore_label(own.ignore_label());
    if (own.has_axis()) as_loss.set_axis(own.axis());
    if (auto formula = CrossEntropyFormula(as_loss, net, ClassInput::kOnlyAccuracy)) {
      general_.emplace(*std::move(formula), net);
      return;
    }
    classes_.Setup(as_loss, net);
    net.AddMetric("accuracy");
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    if (general_) return general_->Forward(pass);
    CrossEntropyOp task = classes_.TaskOf(pass);
    task.accuracy = pass.metric(0);
    RunOp(task);
  }

  Lowered Lower(Builder& net, const Operands& layer) const override {
    return general_ ? LowerFormula(general_->last(), net, layer)
                    : classes_.Lower(net, layer, false);
  }

 private:
  ClassScores classes_;
  std::optional<FormulaComputation> general_;  // Set if there are soft targets.
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<AccuracyLayer>(
      registry, "kAccuracy",
      {.summary = "Reports top-k accuracy against class labels", .settings = {"argsort_conf"}});
}

}  // namespace lamina

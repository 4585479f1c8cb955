// The cross-entropy of sigmoid(x) against a target in [0, 1] for each score, as PyTorch's
// binary_cross_entropy_with_logits. Accuracy counts the scores that are on their target's side.
//   loss = scale * mean(ln(1 + exp(x)) - t x)      dx = scale * (sigmoid(x) - t) / elements
#include "ops/sigmoid_loss.h"
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/formula/computation.h"
#include "layers/formula/lower.h"
#include "layers/loss/loss_formulas.h"

namespace lamina {
namespace {

class SigmoidLossLayer : public FullPrecision<LossLayer>, public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    const SigmoidLossProto& own = conf.sigmoidloss_conf();
    const bool general = net.num_sources() != 2 || own.label_smoothing() > 0;
    if (!general && net.source(1).shape.size() != FeatureShape(net, 0).size()) {
      Fail("a row has {} scores and {} labels; it needs a 0 or a 1 for each score",
           net.source(0).shape.row_size(), net.source(1).shape.row_size());
    }
    formula_ =
        AsLossOfLogits({"loss = softplus(x) - t * x"}, net, own.scale(), own.label_smoothing());
    if (general) {
      general_.emplace(formula_, net);
      return;
    }
    scale_ = own.scale();
    net.AddMetric("loss");
    net.AddMetric("accuracy");
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    if (general_) return general_->Forward(pass);
    RunOp(SigmoidLossOp{pass.source(0), pass.source(1), scale_, pass.step(), pass.metric(0),
                        pass.metric(1)});
  }

  void ComputeGradient(const Pass& pass) override {
    if (general_) return general_->Backward(pass);
    RunOp(SigmoidLossGradientOp{pass.source(0), pass.source(1), scale_, pass.step(),
                                pass.source_grad(0),
                                pass.wants_source_grad(1) ? pass.source_grad(1) : NoBlob()});
  }

  Scores scores() const override { return Scores::kSigmoidLogits; }
  Lowered Lower(Builder& net, const Operands& layer) const override {
    return LowerFormula(formula_, net, layer);
  }

 private:
  Formula formula_;
  double scale_ = 1;
  std::optional<FormulaComputation> general_;  // Set if there are row weights or label smoothing.
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<SigmoidLossLayer>(
      registry, "kSigmoidLoss",
      {.summary = "Sigmoid and cross-entropy, for several yes-or-no labels",
       .settings = {"sigmoidloss_conf"}});
}

}  // namespace lamina

// The cross-entropy of sigmoid(x) against a target in [0, 1] for each score, as PyTorch's
// binary_cross_entropy_with_logits. Accuracy counts the scores that are on their target's side.
//   loss = scale * mean(ln(1 + exp(x)) - t x)      dx = scale * (sigmoid(x) - t) / elements
#include "ops/sigmoid_loss.h"
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

class SigmoidLossLayer : public FullPrecision<LossLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(2);
    const Shape& x = FeatureShape(net, 0);
    const BlobSpec& target = net.source(1);
    if (target.shape.size() != x.size()) {
      Fail("a row has {} scores and {} labels; it needs a 0 or a 1 for each score", x.row_size(),
           target.shape.row_size());
    }
    if (!IsFloating(target.dtype)) net.DeclareClassLabels({1, 2});
    scale_ = conf.sigmoidloss_conf().scale();
    net.AddMetric("loss");
    net.AddMetric("accuracy");
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(SigmoidLossOp{pass.source(0), pass.source(1), scale_, pass.step(), pass.metric(0),
                        pass.metric(1)});
  }

  void ComputeGradient(const Pass& pass) override {
    RunOp(SigmoidLossGradientOp{pass.source(0), pass.source(1), scale_, pass.step(),
                                pass.source_grad(0),
                                pass.wants_source_grad(1) ? pass.source_grad(1) : NoBlob()});
  }

  Scores scores() const override { return Scores::kSigmoidLogits; }

 private:
  double scale_ = 1;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<SigmoidLossLayer>(
      registry, "kSigmoidLoss",
      {.summary = "Sigmoid and cross-entropy, for several yes-or-no labels",
       .settings = {"sigmoidloss_conf"}});
}

}  // namespace lamina

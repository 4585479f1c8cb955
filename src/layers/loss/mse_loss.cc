// The mean squared error over all elements, as PyTorch's mse_loss.
//   loss = scale * mean((x - t)^2)      dx = -dt = 2 scale (x - t) / elements
// kEuclideanLoss is SINGA's: loss = sum((x - t)^2) / rows, dx = (x - t) / rows, and t gets none.
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/formula/computation.h"
#include "layers/formula/lower.h"
#include "layers/loss/loss_formulas.h"
#include "ops/squared_error.h"

namespace lamina {
namespace {

class MseLossLayer : public FullPrecision<LossLayer>, public Lowerable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    const bool weighted = net.num_sources() == 3 && conf.type() != kEuclideanLoss;
    if (!weighted) net.ExpectSources(2);
    const Shape& x = FeatureShape(net, 0);
    const BlobSpec& target = net.source(1);
    if (!IsFloating(target.dtype)) {
      Fail(
          "it needs targets, and got class labels. Integers are classes: save the targets as "
          "floats, or write srclayers: \"<input>:0\" to reconstruct the features");
    }
    if (target.shape.size() != x.size()) {
      Fail("a row has {} predicted values and {} targets; they must be as many", x.row_size(),
           target.shape.row_size());
    }
    formula_ =
        AsLossOfValues({.expression = "e = x - y; rmse = e * e; loss = rmse", .metrics = {"rmse"}},
                       net, conf.mseloss_conf().scale());
    if (weighted) {
      general_.emplace(formula_, net);
      return;
    }
    euclidean_ = conf.type() == kEuclideanLoss;
    scale_ = euclidean_ ? static_cast<double>(x.row_size()) : conf.mseloss_conf().scale();
    if (euclidean_) {
      net.DeclareLossFraction(0.5);
      net.DeclareConstantSource(1);
    }
    net.AddMetric("loss");
    net.AddMetric("rmse");
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    if (general_) return general_->Forward(pass);
    RunOp(SquaredErrorOp{pass.source(0), pass.source(1), scale_, pass.step(), pass.metric(0),
                         pass.metric(1)});
  }

  void ComputeGradient(const Pass& pass) override {
    if (general_) return general_->Backward(pass);
    const auto write = [&](int source, double factor) {
      if (pass.wants_source_grad(source))
        RunOp(SquaredErrorGradientOp{pass.source(0), pass.source(1), factor, pass.step(),
                                     pass.source_grad(source)});
    };
    write(0, euclidean_ ? scale_ : 2 * scale_);
    write(1, euclidean_ ? 0 : -2 * scale_);
  }

  Lowered Lower(Builder& net, const Operands& layer) const override {
    return euclidean_ ? std::nullopt : LowerFormula(formula_, net, layer);
  }

 private:
  Formula formula_;
  double scale_ = 1;
  bool euclidean_ = false;
  std::optional<FormulaComputation> general_;  // Set if there are row weights.
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<MseLossLayer>(
      registry, "kEuclideanLoss",
      {.summary = "The mean of each row's squared error; its gradient is that of half of it"});
  AddForEveryDevice<MseLossLayer>(
      registry, "kMSELoss",
      {.summary = "The mean squared error against targets", .settings = {"mseloss_conf"}});
}

}  // namespace lamina

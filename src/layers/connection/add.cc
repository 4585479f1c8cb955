// y = x1 + x2 + ..., or their mean, for two or more sources of one shape.
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/formula/definition.h"
#include "layers/formula/lower.h"
#include "layers/fusion.h"
#include "ops/elementwise.h"

namespace lamina {
namespace {

class AddLayer : public Floating<ConnectionLayer>,
                 public Exportable,
                 public Lowerable,
                 public HasFormula {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    factor_ = conf.add_conf().mean() ? 1.0 / net.num_sources() : 1;
    if (net.num_sources() < 2) Fail("it adds two or more sources; name them in srclayers");
    for (int i = 1; i < net.num_sources(); ++i) {
      if (FeatureShape(net, i) == FeatureShape(net, 0)) continue;
      Fail(
          "its sources must have one shape. A shortcut needs a layer that gives it that shape, "
          "which the library's ResNet blocks add with \"project = true\"");
    }
    formula_ = OfAllSources(net.num_sources(), " + ");
    formula_.expression = "factor * (" + formula_.expression + ")";
    formula_.numbers["factor"] = factor_;
    net.KeepLayout();
    net.AddOutput(FeatureShape(net, 0));
    net.GradientReads(Reads::kNothing);
    for (int i = 0; i < net.num_sources() && factor_ == 1; ++i) net.DeclarePassedGradient(i);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    for (int i = 1; i < pass.num_sources(); ++i) {
      RunOp(AddOp{i == 1 ? pass.source(0) : pass.output(0), pass.source(i), pass.output(0)});
    }
    if (factor_ != 1) Scale(pass.output(0), pass.output(0));
  }

  void ComputeGradient(const Pass& pass) override {
    for (int i = 0; i < pass.num_sources(); ++i) {
      if (pass.wants_source_grad(i)) Scale(pass.output_grad(0), pass.source_grad(i));
    }
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    return {graph.Op(factor_ == 1 ? "Sum" : "Mean", layer.sources)};
  }

  Lowered Lower(Builder& net, const Operands& layer) const override {
    if (layer.sources.size() > 2) return LowerFormula(formula_, net, layer);
    return One(net.Sum(layer.sources[0], layer.sources[1], factor_));
  }

  const Formula* formula() const override { return &formula_; }
  bool is_residual() const { return factor_ == 1 && formula_.inputs.size() == 2; }

 private:
  void Scale(const Blob& from, const Blob& to) const {
    factor_ == 1 ? to.CopyFrom(from) : ops::Apply(ops::Binary::kMultiply, from, factor_, to);
  }

  double factor_ = 1;
  Formula formula_;
};

// In a net of sequences, the layer before a residual connection's sum does the adding.
class ResidualFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    const auto* branch = chain.At<ResidualLayer>(0);
    const auto* sum = chain.At<AddLayer>(1);
    if (branch == nullptr || sum == nullptr || !sum->is_residual() ||
        chain.entries[1].output.rank() != 3)
      return {};
    return {2, branch->WithResidual()};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<ResidualFusion>(kResidualFusion, {.device = DeviceKind::kGpu});
  AddForEveryDevice<AddLayer>(
      registry, "kAdd",
      {.summary = "Adds or averages two or more sources of one shape", .settings = {"add_conf"}});
}

}  // namespace lamina

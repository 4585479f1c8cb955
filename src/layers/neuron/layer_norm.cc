// y = (x - mean) / sqrt(variance + epsilon) * weight + bias, over the axes from `axis` on.
#include "ops/layer_norm.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/fusion.h"
#include "layers/lowerable.h"

namespace lamina {
namespace {

class LayerNormLayer : public Floating<NeuronLayer>,
                       public Exportable,
                       public Lowerable,
                       public AccumulatingLayer {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const Shape& x = FeatureShape(net, 0);
    const int axis = ResolveRowAxis(x, conf.layernorm_conf().axis(), "axis");
    epsilon_ = conf.layernorm_conf().epsilon();
    const Shape normalized(std::vector<int64_t>(x.dims().begin() + axis, x.dims().end()));
    over_whole_rows_ = normalized.size() == x.row_size();
    AddFullPrecisionParam(net, "weight", normalized, DefaultInit::Constant(1));
    AddFullPrecisionParam(net, "bias", normalized, DefaultInit::Constant(0));
    net.AddOutput(x);
    net.AddSaved({{x.Count(0, axis), 2}, MasterType(net.dtype())});
    net.Declare(Trait::kSeparableGradient);
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(LayerNormOp{
        {epsilon_, pass.source(0), pass.param(0), pass.buffer(0), pass.param(1), pass.output(0)}});
  }

  void ComputeGradient(const Pass& pass) override {
    LayerNormTask task{.x = pass.source(0),
                       .weight = pass.param(0),
                       .statistics = pass.buffer(0),
                       .dy = pass.output_grad(0),
                       .weight_grad = pass.param_grad(0),
                       .bias_grad = pass.param_grad(1)};
    if (pass.wants_param_grad(0) || pass.wants_param_grad(1)) RunOp(LayerNormParamGradientOp{task});
    if (!pass.wants_source_grad(0)) return;
    task.dx = pass.source_grad(0);
    if (accumulates_) task.addend = EarlierGradient(pass);
    RunOp(LayerNormGradientOp{task});
  }

  bool AddSourceGradient(bool) override { return accumulates_ = true; }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    return {
        graph.Op("LayerNormalization", layer.WithParams(graph, layer.sources[0]),
                 {{"epsilon", epsilon_}, {"axis", int64_t{layer.conf.layernorm_conf().axis()}}})};
  }

  Lowered Lower(Builder& net, const Operands& layer) const override {
    if (!over_whole_rows_) return std::nullopt;
    return One(net.LayerNorm(layer.sources[0], layer.params[0], layer.params[1], epsilon_));
  }

 private:
  bool over_whole_rows_ = false;
  bool accumulates_ = false;
  double epsilon_ = 0;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<LayerNormLayer>(
      registry, "kLayerNorm",
      {.summary = "Normalises each row, or each time step, over its features",
       .settings = {"layernorm_conf"}});
}

}  // namespace lamina

// y = x * weight, with one learned factor for each position along the last axis.
//   dx = dy * weight
//   dweight = the sum of dy * x over all other axes
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "lamina/ops.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

class LayerScaleLayer : public Floating<NeuronLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const Shape& x = FeatureShape(net, 0);
    if (x.rank() < 2) Fail("its source needs an axis of features after the batch axis");
    net.AddParam("weight", {x[-1]}, DefaultInit::Constant(conf.layerscale_conf().initial()));
    net.AddOutput(x);
    if (net.phase() == Phase::kTrain) net.AddScratch({x, net.dtype()});
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    ops::Apply(ops::Binary::kMultiply, pass.source(0), pass.param(0), pass.output(0));
  }

  void ComputeGradient(const Pass& pass) override {
    const Blob& dy = pass.output_grad(0);
    if (pass.wants_param_grad(0)) {
      const Blob& terms = pass.buffer(0);
      ops::Apply(ops::Binary::kMultiply, dy, pass.source(0), terms);
      ops::Reduce(ops::Reduction::kSum, terms, pass.param_grad(0));
    }
    if (pass.wants_source_grad(0))
      ops::Apply(ops::Binary::kMultiply, dy, pass.param(0), pass.source_grad(0));
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    return {graph.Op("Mul", layer.WithParams(graph, layer.sources[0]))};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<LayerScaleLayer>(
      registry, "kLayerScale",
      {.summary = "Multiplies each feature by a learned factor", .settings = {"layerscale_conf"}});
}

}  // namespace lamina

// A layer that passes its source on. Its name says what is wrong with its export.
#include "lamina/export.h"
#include "lamina/job.pb.h"
#include "lamina/plugin.h"

namespace lamina {
namespace {

class BadExportLayer : public NeuronLayer, public Exportable {
 public:
  void Setup(const LayerProto&, SetupContext& net) override { net.AddOutput(net.source(0).shape); }
  void ComputeFeature(Phase, const Pass& pass) override { pass.output(0).CopyFrom(pass.source(0)); }
  void ComputeGradient(const Pass& pass) override {
    pass.source_grad(0).CopyFrom(pass.output_grad(0));
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    const std::string& fault = layer.conf.name();
    const Value& x = layer.sources[0];
    if (fault == "misspelt") return {graph.Op("Sigmod", {x})};
    if (fault == "too_new") return {graph.Op("Mish", {x})};
    if (fault == "one_input") return {graph.Op("Mul", {x})};
    if (fault == "no_such_input") return {graph.Op("Relu", {"x"})};
    if (fault == "no_such_output") return {"y"};
    if (fault == "no_such_attribute") return {graph.Op("Relu", {x}, {{"alpha", 0.1}})};
    if (fault == "attribute_type") return {graph.Op("LeakyRelu", {x}, {{"alpha", int64_t{1}}})};
    if (fault == "mixed_types") return {graph.Op("Mul", {x, graph.List({2})})};
    if (fault == "no_broadcast") return {graph.Op("Add", {x, graph.Constant(Blob({5}))})};
    if (fault == "wrong_type") return {graph.Cast(x, DType::kFloat64)};
    if (fault == "wrong_shape") return {graph.Slice(x, 1, 0, 2)};
    if (fault == "fixed_batch") return {graph.Op("Reshape", {x, graph.List(layer.out().dims())})};
    return {x};
  }
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<BadExportLayer>("bad_export"); }

}  // namespace lamina

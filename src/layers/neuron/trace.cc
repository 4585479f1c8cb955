// y = the sum over i of x[..., i, ..., i + offset, ...], at axis1 and axis2, which y lacks.
// dx is dy on that diagonal, and 0 elsewhere.
#include "ops/trace.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"

namespace lamina {
namespace {

class TraceLayer : public Floating<NeuronLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const Shape& x = FeatureShape(net, 0);
    const TraceProto& own = conf.trace_conf();
    ResolveRowAxis(x, own.axis1(), "axis1");
    ResolveRowAxis(x, own.axis2(), "axis2");
    const TraceGeometry trace = TraceOf(x, own.offset(), own.axis1(), own.axis2());
    task_ = trace.task;
    net.AddOutput(trace.result);
    net.GradientReads(Reads::kNothing);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(TraceOp{task_, pass.source(0), pass.output(0)});
  }

  void ComputeGradient(const Pass& pass) override {
    RunOp(TraceGradientOp{task_, pass.output_grad(0), pass.source_grad(0)});
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    // The two axes go last and become one, from which the diagonal is gathered.
    const TraceProto& own = layer.conf.trace_conf();
    const Shape& x = layer.in();
    const int rows = ResolveAxis(x, own.axis1(), "axis1");
    const int columns = ResolveAxis(x, own.axis2(), "axis2");
    Ints order;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != rows && axis != columns) order.push_back(axis);
    }
    order.insert(order.end(), {rows, columns});
    Ints flat = layer.out().Row().dims();
    flat.push_back(x[rows] * x[columns]);
    Ints diagonal;
    for (int64_t i = 0; i < x[rows]; ++i) {
      if (own.offset() >= -i && own.offset() < x[columns] - i)
        diagonal.push_back(i * x[columns] + i + own.offset());
    }
    const Value matrices =
        graph.Reshape(graph.Op("Transpose", {layer.sources[0]}, {{"perm", order}}), Shape(flat));
    const Value terms =
        diagonal.empty()
            ? graph.Op("Mul", {graph.Op("Sign", {graph.Slice(matrices, -1, 0, 1)}), graph.Float(0)})
            : graph.Op("Gather", {matrices, graph.List(diagonal)}, {{"axis", int64_t{-1}}});
    return {
        graph.Op("ReduceSum", {terms, graph.List({std::ssize(flat)})}, {{"keepdims", int64_t{0}}})};
  }

 private:
  TraceTask task_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<TraceLayer>(
      registry, "kTrace",
      {.summary = "Sums a diagonal of two axes, and drops both", .settings = {"trace_conf"}});
}

}  // namespace lamina

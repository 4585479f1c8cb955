// y = the sum over i of x[..., i, ..., i + offset, ...], at axis1 and axis2, which y lacks.
// dx is dy on that diagonal, and 0 elsewhere.
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "ops/operators.h"

namespace lamina {
namespace {

class TraceLayer : public Floating<NeuronLayer> {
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
    OperatorsOf(pass.device()).Trace(task_, pass.source(0), pass.output(0));
  }

  void ComputeGradient(const Pass& pass) override {
    OperatorsOf(pass.device()).TraceGradient(task_, pass.output_grad(0), pass.source_grad(0));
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

#include "layers/neuron/softmax.h"

#include "job/schema.h"
#include "lamina/job.pb.h"

namespace lamina {

void SoftmaxLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(1);
  const Shape& x = FeatureShape(net, 0);
  const SoftmaxProto& own = conf.softmax_conf();
  const bool log = TypeOf(conf) == "kLogSoftmax";
  const Shape y = own.has_axis() || log ? x : Shape{x[0], x.row_size()};
  task_ = SoftmaxAlong(y, ResolveRowAxis(y, own.has_axis() ? own.axis() : -1, "axis"), log);
  whole_rows_ = task_.length == y.row_size();
  net.AddOutput(y);
  net.GradientReads(Reads::kOutputs);
}

SoftmaxLayer::Gives SoftmaxLayer::OutputWith(const LayerProto& conf) const {
  return TypeOf(conf) == "kLogSoftmax" ? Gives::kLogSoftmax : Gives::kSoftmax;
}

void SoftmaxLayer::ComputeFeature(Phase, const Pass& pass) {
  RunOp(SoftmaxOp{task_, pass.source(0), pass.output(0)});
}

void SoftmaxLayer::ComputeGradient(const Pass& pass) {
  RunOp(SoftmaxGradientOp{task_, pass.output(0), pass.output_grad(0), pass.source_grad(0)});
}

Exportable::Values SoftmaxLayer::Export(GraphBuilder& graph, const Context& layer) const {
  const SoftmaxProto& own = layer.conf.softmax_conf();
  const Value x = layer.in() == layer.out() ? layer.sources[0]
                                            : graph.Reshape(layer.sources[0], layer.out().Row());
  return {graph.Op(task_.log ? "LogSoftmax" : "Softmax", {x},
                   {{"axis", int64_t{own.has_axis() ? own.axis() : -1}}})};
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<SoftmaxLayer>(
      registry, "kSoftmax",
      {.summary = "Turns scores into probabilities, over a whole row or along an axis",
       .settings = {"softmax_conf"}});
  AddForEveryDevice<SoftmaxLayer>(registry, "kLogSoftmax",
                                  {.summary = "Turns scores into log-probabilities, along an axis",
                                   .settings = {"softmax_conf"}});
  AddCudnnType<SoftmaxLayer>(
      registry, "kCudnnSoftmax",
      {.summary = "The same as kSoftmax; on a GPU, always by cuDNN", .settings = {"softmax_conf"}});
}

}  // namespace lamina

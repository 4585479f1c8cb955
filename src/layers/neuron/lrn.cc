#include "layers/neuron/lrn.h"

#include "base/fail.h"
#include "lamina/job.pb.h"

namespace lamina {

void LrnLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(1);
  const Shape& x = FeatureShape(net, 0);
  if (x.rank() < 2) Fail("it needs channels, along axis 1");
  const LRNProto& own = conf.lrn_conf();
  task_ = {x[1], own.local_size(), own.alpha(), own.beta(), own.knorm()};
  net.UseLayouts(Layout::kChannelsLast, Layout::kChannelsLast);
  net.AddOutput(x);
  if (net.phase() == Phase::kTrain) net.AddScratch({x.Batched(2), MasterType(net.dtype())});
  net.GradientReads(Reads::kSources);
}

void LrnLayer::ComputeFeature(Phase, const Pass& pass) {
  RunOp(LrnOp{task_, pass.source(0), pass.output(0)});
}

void LrnLayer::ComputeGradient(const Pass& pass) {
  RunOp(LrnGradientOp{task_, pass.source(0), pass.output_grad(0), pass.buffer(0),
                      pass.source_grad(0)});
}

// Runtimes take ONNX's own LRN only for some sizes and ranks.
Exportable::Values LrnLayer::Export(GraphBuilder& graph, const Context& layer) const {
  const Shape& shape = layer.in();
  const Value& x = layer.sources[0];
  const int64_t size = task_.size;
  const Value squares =
      graph.Reshape(graph.Op("Mul", {x, x}), {1, shape[1], shape.row_size() / shape[1]});
  const Value means = graph.Op("AveragePool", {squares},
                               {{"kernel_shape", Ints{size, 1}},
                                {"pads", Ints{size / 2, 0, (size - 1) / 2, 0}},
                                {"count_include_pad", int64_t{1}}});
  const Value base = graph.Op(
      "Add", {graph.Op("Mul", {graph.Reshape(means, shape.Row()), graph.Float(task_.alpha)}),
              graph.Float(task_.k)});
  return {graph.Op("Mul", {x, graph.Op("Pow", {base, graph.Float(-task_.beta)})})};
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<LrnLayer>(
      registry, "kLRN",
      {.summary = "Divides by a power of the nearby channels' squares", .settings = {"lrn_conf"}});
  AddCudnnType<LrnLayer>(
      registry, "kCudnnLRN",
      {.summary = "The same as kLRN; on a GPU, by cuDNN", .settings = {"lrn_conf"}});
}

}  // namespace lamina

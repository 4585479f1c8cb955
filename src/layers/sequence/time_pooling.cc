// One vector for each sequence: the mean or the maximum of its real steps, or the first or the
// last.
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/sequence/lengths.h"
#include "ops/sequence.h"

namespace lamina {
namespace {

TimePooling MethodOf(const TimePoolingProto& conf) {
  switch (conf.method()) {
    case TimePoolingProto::MAX:
      return TimePooling::kMax;
    case TimePoolingProto::FIRST:
      return TimePooling::kFirst;
    case TimePoolingProto::LAST:
      return TimePooling::kLast;
    case TimePoolingProto::MEAN:
      break;
  }
  return TimePooling::kMean;
}

class TimePoolingLayer : public Floating<NeuronLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    const Shape& x = SequenceShape(net, 0);
    lengths_.Setup(net, x[1]);
    if (net.num_sources() != (lengths_.given() ? 2 : 1))
      Fail("it takes a sequence, and then perhaps one length for each row");
    method_ = MethodOf(conf.timepooling_conf());
    net.AddOutput(Shape{x[0], x[2]});
    net.GradientReads(Reads::kSources);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(TimePoolingOp{method_, pass.source(0), lengths_.Of(pass), pass.output(0)});
  }

  void ComputeGradient(const Pass& pass) override {
    RunOp(TimePoolingGradientOp{method_, pass.source(0), lengths_.Of(pass), pass.output_grad(0),
                                pass.source_grad(0)});
  }

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    const Value length =
        lengths_.given() ? lengths_.Export(graph, layer) : graph.List({layer.in()[1]});
    const Value is_empty = graph.Op("Equal", {length, graph.List({0})});
    return {graph.Op("Where", {is_empty, graph.Float(0), ExportPooled(graph, layer, length)})};
  }

 private:
  Value ExportPooled(GraphBuilder& graph, const Context& layer, const Value& length) const {
    const Value& x = layer.sources[0];
    const auto padded_with = [&](double value) {
      if (!lengths_.given()) return x;
      const Value real = graph.Reshape(lengths_.ExportRealSteps(graph, layer), {layer.in()[1], 1});
      return graph.Op("Where", {real, x, graph.Float(value)});
    };
    if (method_ == TimePooling::kMax)
      return graph.Op("ReduceMax", {padded_with(-HUGE_VAL)},
                      {{"axes", Ints{1}}, {"keepdims", int64_t{0}}});
    if (method_ == TimePooling::kMean) {
      const Value sum =
          graph.Op("ReduceSum", {padded_with(0), graph.List({1})}, {{"keepdims", int64_t{0}}});
      return graph.Op("Div", {sum, graph.Cast(length, DType::kFloat32)});
    }
    if (method_ == TimePooling::kLast && lengths_.given()) {
      return graph.Op("GatherND", {x, graph.Op("Sub", {length, graph.List({1})})},
                      {{"batch_dims", int64_t{1}}});
    }
    const int64_t step = method_ == TimePooling::kFirst ? 0 : layer.in()[1] - 1;
    return graph.Reshape(graph.Slice(x, 1, step, step + 1), layer.out().Row());
  }

  TimePooling method_ = TimePooling::kMean;
  LengthsSource lengths_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<TimePoolingLayer>(
      registry, "kTimePooling",
      {.summary = "The mean, maximum, first or last of a sequence's real steps",
       .settings = {"timepooling_conf"}});
}

}  // namespace lamina

// kLengths: the steps of each row of ids, up to the last one that is not padding.
#include "layers/sequence/lengths.h"

#include <numeric>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "ops/sequence.h"

namespace lamina {
namespace {

GraphBuilder::Value ExportCount(GraphBuilder& graph, int64_t first, int64_t count) {
  GraphBuilder::Ints numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return graph.List(numbers);
}

class LengthsLayer : public Floating<ConnectionLayer>, public Exportable {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const Shape& ids = net.source(0).shape;
    if (ids.rank() != 2) Fail("it takes ids, of the shape [batch, steps]");
    padding_ = conf.lengths_conf().padding_id();
    net.ExpectIntegers(0);
    net.AllowPadding(0, padding_);
    net.AddOutput(BlobSpec{{ids[0], 1}, DType::kInt32});
    net.GradientReads(Reads::kNothing);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(LengthsOp{pass.source(0), padding_, pass.output(0)});
  }
  void ComputeGradient(const Pass&) override {}

  Values Export(GraphBuilder& graph, const Context& layer) const override {
    const Value ends =
        graph.Op("Where", {graph.Op("Equal", {layer.sources[0], graph.List({padding_})}),
                           graph.List({0}), ExportCount(graph, 1, layer.in()[1])});
    return {graph.Op("ReduceMax", {ends}, {{"axes", Ints{1}}})};
  }

 private:
  int32_t padding_ = 0;
};

}  // namespace

bool LengthsSource::IsGiven(const SetupContext& net) {
  const Shape& last = net.source(net.num_sources() - 1).shape;
  return net.num_sources() > 1 && last.rank() < 3 && last.row_size() == 1;
}

void LengthsSource::Setup(SetupContext& net, int64_t steps) {
  if (!IsGiven(net)) return;
  source_ = net.num_sources() - 1;
  steps_ = steps;
  net.ExpectIntegers(source_, steps + 1);
}

GraphBuilder::Value LengthsSource::ExportRealSteps(GraphBuilder& graph,
                                                   const Exportable::Context& layer) const {
  return graph.Op("Less", {ExportCount(graph, 0, steps_), Export(graph, layer)});
}

const Shape& SequenceShape(const SetupContext& net, int source) {
  const Shape& shape = FeatureShape(net, source);
  if (shape.rank() != 3) {
    Fail(
        "source {} is {}, and must be [batch, steps, features]. An inner product keeps the steps "
        "with axis: -1",
        source, shape.ToString());
  }
  return shape;
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<LengthsLayer>(registry, "kLengths",
                                  {.summary = "The length of each row of ids, without its padding",
                                   .settings = {"lengths_conf"}});
}

}  // namespace lamina

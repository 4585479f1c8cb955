#include "layers/sequence/positions.h"

#include "base/fail.h"
#include "base/text.h"
#include "lamina/job.pb.h"
#include "layers/sequence/lengths.h"
#include "ops/reduce.h"
#include "ops/sequence.h"

namespace lamina {

void PositionsLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(1);
  const Shape& x = SequenceShape(net, 0);
  const PositionsProto& own = conf.positions_conf();
  offset_ = own.offset();
  steps_ = x[1];
  size_ = own.has_size() ? own.size() : offset_ + steps_;
  if (offset_ + steps_ > size_) {
    Fail("a row has {}, and the table has positions for {}; shorten the rows, or raise its size",
         Plural(steps_, "step"), std::max<int64_t>(size_ - offset_, 0));
  }
  net.AddParam("weight", {size_, x[2]}, DefaultInit::Uniform(0.02));
  net.AddOutput(x);
  net.DeclarePassedGradient(0);
  net.GradientReads(Reads::kNothing);
}

void PositionsLayer::ComputeFeature(Phase, const Pass& pass) {
  RunOp(
      AddPositionsOp{nullptr, pass.source(0), pass.param(0).Rows(offset_, steps_), pass.output(0)});
}

void PositionsLayer::ComputeGradient(const Pass& pass) {
  if (pass.wants_source_grad(0)) pass.source_grad(0).CopyFrom(pass.output_grad(0));
  if (!pass.wants_param_grad(0)) return;
  const Blob& table = pass.param_grad(0);
  if (steps_ < table.shape()[0]) table.Zero();
  RunOp(SumRowsOp{pass.output_grad(0), table.Rows(offset_, steps_)});
}

Exportable::Values PositionsLayer::Export(GraphBuilder& graph, const Context& layer) const {
  return {
      graph.Op("Add", {layer.sources[0], graph.Constant(layer.params[0].Rows(offset_, steps_))})};
}

LAMINA_REGISTER(registry) {
  AddForEveryDevice<PositionsLayer>(registry, "kPositions",
                                    {.summary = "Adds a learned vector for each step's position",
                                     .settings = {"positions_conf"}});
}

}  // namespace lamina

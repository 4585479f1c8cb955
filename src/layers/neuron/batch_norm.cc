#include "layers/neuron/batch_norm.h"

#include "base/align.h"
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/fusion.h"
#include "layers/neuron/activation.h"

namespace lamina {
namespace {

// The activation that the layer at that position of the chain is, if a batch norm knows it.
NormActivation KnownActivation(const Chain& chain, size_t position) {
  using Kind = NormActivation::Kind;
  if (const auto* layer = chain.At<ActivationLayer>(position)) {
    const auto [kind, parameter] = layer->activation();
    if (kind == Activation::Kind::kRelu) return {Kind::kRelu};
    if (kind == Activation::Kind::kLeakyRelu) return {Kind::kLeakyRelu, parameter};
    return {kind == Activation::Kind::kGelu ? Kind::kGelu : Kind::kNone};
  }
  if (chain.Is(position, "kSiLU")) return {Kind::kSilu};
  if (chain.Is(position, "kHardSwish")) return {Kind::kHardSwish};
  if (!chain.Is(position, "kFormula")) return {};
  const Formula& formula = *chain.At<HasFormula>(position)->formula();
  std::string text = formula.expression;
  std::erase(text, ' ');
  return {text == "clamp(x,0,6)" && formula.inputs == std::vector<std::string>{"x"} &&
                  formula.params.empty()
              ? Kind::kRelu6
              : Kind::kNone};
}

class BatchNormFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    if (chain.At<BatchNormLayer>(0) == nullptr || chain.entries.size() < 2) return {};
    const LayerProto& next = *chain.entries[1].conf;
    const bool residual = next.type() == kAdd && !next.has_user_type() &&
                          next.srclayers_size() == 2 && !next.add_conf().mean();
    NormActivation f = KnownActivation(chain, residual ? 2 : 1);
    if (!f.is_relu() && (residual || chain.device->kind() == DeviceKind::kCpu)) f = {};
    const int absorbed = (residual ? 1 : 0) + (f.kind == NormActivation::Kind::kNone ? 0 : 1);
    if (absorbed == 0) return {};
    auto fused = std::make_unique<BatchNormLayer>();
    fused->Absorb(residual, f);
    return {1 + absorbed, std::move(fused)};
  }
};

}  // namespace

void BatchNormLayer::Absorb(bool residual, const NormActivation& f) {
  settings_.has_residual = residual;
  settings_.f = f;
}

void BatchNormLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(settings_.has_residual ? 2 : 1);
  const Shape& x = FeatureShape(net, 0);
  if (x.rank() < 2) Fail("it needs channels, along axis 1");
  settings_.pixels = x.Count(2, x.rank());
  settings_.momentum = conf.bm_conf().momentum();
  settings_.epsilon = conf.bm_conf().epsilon();
  settings_.from_batch = net.phase() == Phase::kTrain && !conf.frozen();
  const bool synchronises = settings_.from_batch && net.ranks() > 1 && !conf.bm_conf().per_rank();
  if (settings_.from_batch && !synchronises && x[0] * settings_.pixels == 1) {
    Fail(
        "one value of each channel has no variance; train in batches of 2 or more{}, or use "
        "kLayerNorm",
        net.ranks() * net.micro_batches() == 1
            ? ""
            : " for each rank and each part of the accumulation");
  }

  net.UseLayouts(Layout::kChannelsLast, Layout::kChannelsLast);
  AddFullPrecisionParam(net, "weight", {x[1]}, DefaultInit::Constant(1));
  AddFullPrecisionParam(net, "bias", {x[1]}, DefaultInit::Constant(0));
  const int mean = net.AddState("running_mean", {x[1]}, 0);
  const int variance = net.AddState("running_var", {x[1]}, 1);
  net.AddOutput(OutputShape(x));
  net.AddSaved(BatchNormStatistics(net.source(0)));
  net.AddScratch(net.phase() == Phase::kTrain ? BatchNormScratch(net.source(0))
                                              : BlobSpec{{0}, MasterType(net.dtype())});
  if (synchronises) {
    sync_.emplace(net, x[1]);
    net.AddNote("over all ranks");
  }
  for (const int state : {mean, variance}) {
    if (synchronises || !settings_.from_batch) net.Declare(state, ParamTrait::kSameOnAllRanks);
  }
  if (settings_.has_residual) net.GradientIgnoresSource(1);
  net.GradientReads(settings_.has_residual && settings_.f.is_relu() ? Reads::kSourcesAndOutputs
                                                                    : Reads::kSources);
}

BatchNormTask BatchNormLayer::TaskOf(const Pass& pass, bool gradient) const {
  BatchNormTask task = settings_;
  task.step = pass.step();
  task.x = pass.source(0);
  task.weight = pass.param(0);
  task.bias = pass.param(1);
  task.running_mean = pass.param(2);
  task.running_var = pass.param(3);
  task.statistics = pass.buffer(0);
  task.parts = pass.buffer(1);
  if (task.has_residual && !gradient) task.residual = pass.source(1);
  if (!gradient || (task.has_residual && task.f.is_relu())) task.y = pass.output(0);
  if (!gradient) return task;
  task.dy = pass.output_grad(0);
  task.dx = pass.source_grad(0);
  if (task.has_residual) task.residual_grad = pass.source_grad(1);
  task.weight_grad = pass.param_grad(0);
  task.bias_grad = pass.param_grad(1);
  return task;
}

void BatchNormLayer::ComputeFeature(Phase, const Pass& pass) {
  if (sync_) return sync_->Forward(TaskOf(pass, false), pass);
  RunOp(BatchNormOp{TaskOf(pass, false)});
}

void BatchNormLayer::RecomputeOutput(const Pass& pass) const {
  BatchNormTask task = TaskOf(pass, false);
  task.sums = task.amends = false;
  RunOp(BatchNormOp{task});
}

void BatchNormLayer::ComputeGradient(const Pass& pass) {
  if (sync_) return sync_->Backward(TaskOf(pass, true), pass);
  RunOp(BatchNormGradientOp{TaskOf(pass, true)});
}

Exportable::Values BatchNormLayer::Export(GraphBuilder& graph, const Context& layer) const {
  return {graph.Op("BatchNormalization", layer.WithParams(graph, layer.sources[0]),
                   {{"epsilon", settings_.epsilon}})};
}

Lowerable::Lowered BatchNormLayer::Lower(Builder& net, const Operands& layer) const {
  if (settings_.pixels > 1) return std::nullopt;
  return One(net.BatchNorm(layer.sources[0], layer.params, settings_.epsilon, settings_.momentum,
                           settings_.from_batch));
}

LAMINA_REGISTER(registry) {
  const auto add = AddForEveryDevice<BatchNormLayer>;
  add(registry, "kBatchNorm",
      {.summary = "Normalises each channel over the batch", .settings = {"bm_conf"}});
  add(registry, "kBM", {.summary = "The same as kBatchNorm", .settings = {"bm_conf"}});
  AddCudnnType<BatchNormLayer>(
      registry, "kCudnnBM",
      {.summary = "The same as kBatchNorm; on a GPU, trained by cuDNN", .settings = {"bm_conf"}});
  AddForEveryDevice<BatchNormFusion>(registry, "fuse_batch_norm", {});
}

}  // namespace lamina

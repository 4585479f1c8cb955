#include "layers/neuron/batch_norm.h"

#include "base/align.h"
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/fusion.h"
#include "layers/neuron/activation.h"

namespace lamina {
namespace {

class BatchNormFusion : public Fusion {
 public:
  Replacement Match(const Chain& chain) const override {
    if (chain.At<BatchNormLayer>(0) == nullptr || chain.entries.size() < 2) return {};
    const LayerProto& next = *chain.entries[1].conf;
    const bool residual = next.type() == kAdd && !next.has_user_type() &&
                          next.srclayers_size() == 2 && !next.add_conf().mean();
    const auto* activation = chain.At<ActivationLayer>(residual ? 2 : 1);
    const bool relu =
        activation != nullptr && activation->activation().kind == Activation::Kind::kRelu;
    if (!residual && !relu) return {};
    auto fused = std::make_unique<BatchNormLayer>();
    fused->Absorb(residual, relu);
    return {residual && relu ? 3 : 2, std::move(fused)};
  }
};

}  // namespace

void BatchNormLayer::Absorb(bool residual, bool relu) {
  settings_.has_residual = residual;
  settings_.relu = relu;
}

void BatchNormLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(settings_.has_residual ? 2 : 1);
  const Shape& x = FeatureShape(net, 0);
  if (x.rank() < 2) Fail("it needs channels, along axis 1");
  settings_.pixels = x.Count(2, x.rank());
  settings_.momentum = conf.bm_conf().momentum();
  settings_.epsilon = conf.bm_conf().epsilon();
  settings_.from_batch = net.phase() == Phase::kTrain && !conf.frozen();
  const BatchSplit& split = DeclarationOf(net).setting.split;
  const bool synchronises = settings_.from_batch && split.ranks > 1 && !conf.bm_conf().per_rank();
  if (settings_.from_batch && !synchronises && x[0] * settings_.pixels == 1) {
    Fail(
        "one value of each channel has no variance; train in batches of 2 or more{}, or use "
        "kLayerNorm",
        split.whole() ? "" : " for each rank and each part of the accumulation");
  }

  UseChannelsLast(net);
  AddFullPrecisionParam(net, "weight", {x[1]}, DefaultInit::Constant(1));
  AddFullPrecisionParam(net, "bias", {x[1]}, DefaultInit::Constant(0));
  net.AddState("running_mean", {x[1]}, 0);
  net.AddState("running_var", {x[1]}, 1);
  net.AddOutput(x);
  net.AddSaved({{2, RoundUp(x[1], 4)}, MasterType(net.dtype())});
  const int64_t parts =
      net.phase() == Phase::kTrain ? std::min(BatchNormTask::kParts, x[0] * settings_.pixels) : 0;
  net.AddScratch({{parts, 2, x[1]}, MasterType(net.dtype())});
  if (synchronises) sync_.emplace(net, x[1]);
  if (synchronises) DeclarationOf(net).note = "over all ranks";
  for (auto& param : DeclarationOf(net).params)
    param.agreed = synchronises || !settings_.from_batch;
  net.GradientReads(settings_.has_residual && settings_.relu ? Reads::kSourcesAndOutputs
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
  if (task.has_residual) task.residual = pass.source(1);
  if (!gradient || (task.has_residual && task.relu)) task.y = pass.output(0);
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
  KernelsOf<NormKernels>(pass.device()).BatchNorm(TaskOf(pass, false));
}

void BatchNormLayer::ComputeGradient(const Pass& pass) {
  if (sync_) return sync_->Backward(TaskOf(pass, true), pass);
  KernelsOf<NormKernels>(pass.device()).BatchNormGradient(TaskOf(pass, true));
}

LAMINA_REGISTER(registry) {
  const auto add = AddForEveryDevice<BatchNormLayer>;
  add(registry, "kBatchNorm",
      {.summary = "Normalises each channel over the batch", .settings = {"bm_conf"}});
  add(registry, "kBM", {.summary = "The same as kBatchNorm", .settings = {"bm_conf"}});
  add(registry, "kCudnnBM",
      {.summary = "The same as kBatchNorm; on a GPU, trained by cuDNN", .settings = {"bm_conf"}});
  AddForEveryDevice<BatchNormFusion>(registry, "fuse_batch_norm", {});
}

}  // namespace lamina

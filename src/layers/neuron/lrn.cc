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
  UseChannelsLast(net);
  net.AddOutput(x);
  if (net.phase() == Phase::kTrain) net.AddScratch({x.Batched(2), MasterType(net.dtype())});
  net.GradientReads(Reads::kSources);
}

void LrnLayer::ComputeFeature(Phase, const Pass& pass) {
  KernelsOf<ImageKernels>(pass.device()).Lrn(task_, pass.source(0), pass.output(0));
}

void LrnLayer::ComputeGradient(const Pass& pass) {
  KernelsOf<ImageKernels>(pass.device())
      .LrnGradient(task_, pass.source(0), pass.output_grad(0), pass.buffer(0), pass.source_grad(0));
}

LAMINA_REGISTER(registry) {
  const auto add = AddForEveryDevice<LrnLayer>;
  add(registry, "kLRN",
      {.summary = "Divides by a power of the nearby channels' squares", .settings = {"lrn_conf"}});
  add(registry, "kCudnnLRN",
      {.summary = "The same as kLRN; on a GPU, by cuDNN", .settings = {"lrn_conf"}});
}

}  // namespace lamina

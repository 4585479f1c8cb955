#include "layers/loss/softmax_loss.h"

#include <numeric>

#include "cpu/kernels.h"

#include "lamina/job.pb.h"
#include "layers/loss/top_k.h"

namespace lamina {

void SoftmaxLossLayer::Setup(const LayerProto& conf, SetupContext& net) {
  const SoftmaxLossProto& own = (stand_in_ != nullptr ? *stand_in_ : conf).softmaxloss_conf();
  scale_ = own.scale();
  top_k_ = own.topk();
  SetupTopK(net, top_k_);
  const Shape& x = net.source(0).shape;
  net.AddScratch({{x[0]}, DType::kFloat64});
  if (stand_in_ == nullptr) {
    net.AddOutput({x[0], x.row_size()});
  } else if (!deferred_) {
    net.AddScratch(net.source(0));
  }
  net.AddMetric("loss");
  net.AddMetric("accuracy");
  net.GradientReads(Reads::kSources);
}

void SoftmaxLossLayer::Compute(const Pass& pass, const Wanted& wanted) {
  const int32_t* labels = pass.source(1).data<int32_t>();
  const int64_t rows = pass.step()->rows;
  auto* losses = pass.buffer(0).data<double>();
  if (wanted.gradient == nullptr) {
    cpu::SoftmaxCrossEntropy(pass.source(0), labels, {}, *wanted.probabilities, losses);
  } else {
    const cpu::MeanOfRows mean{rows, scale_};
    cpu::SoftmaxCrossEntropy(pass.source(0), labels, mean, *wanted.gradient, losses);
  }
  if (!wanted.metrics) return;
  pass.metric(kLoss)->Add(scale_ * std::accumulate(losses, losses + rows, 0.0),
                          static_cast<double>(rows));
  CountTopK(pass, top_k_, pass.metric(kAccuracy));
}

LAMINA_REGISTER(registry) {
  registry.Add<SoftmaxLossLayer>(
      "kSoftmaxLoss", {.summary = "Softmax and cross-entropy against class labels, with accuracy",
                       .settings = {"softmaxloss_conf"}});
  registry.Add<SoftmaxLossFusion<SoftmaxLossLayer>>("fuse_loss");
}

}  // namespace lamina

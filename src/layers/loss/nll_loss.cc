#include "layers/loss/nll_loss.h"

#include "core/convert.h"
#include "lamina/job.pb.h"
#include "layers/loss/softmax_loss.h"
#include "layers/loss/top_k.h"
#include "layers/neuron/softmax.h"

namespace lamina {

void NllLossLayer::Setup(const LayerProto& conf, SetupContext& net) {
  scale_ = conf.softmaxloss_conf().scale();
  top_k_ = conf.softmaxloss_conf().topk();
  SetupTopK(net, top_k_);
  net.AddMetric("loss");
  net.AddMetric("accuracy");
  net.GradientReads(Reads::kSources);
}

void NllLossLayer::ComputeFeature(Phase, const Pass& pass) {
  const Blob& x = pass.source(0);
  const int32_t* labels = pass.source(1).data<int32_t>();
  const int64_t classes = x.shape().row_size();
  DispatchFloating(x.dtype(), [&]<class T>() {
    for (int64_t r = 0; r < pass.step()->rows; ++r) {
      pass.metric(kLoss)->Add(-scale_ * Convert<double>(x.data<T>()[r * classes + labels[r]]), 1);
    }
  });
  CountTopK(pass, top_k_, pass.metric(kAccuracy));
}

void NllLossLayer::ComputeGradient(const Pass& pass) {
  const Blob& dx = pass.source_grad(0);
  const int32_t* labels = pass.source(1).data<int32_t>();
  const int64_t classes = dx.shape().row_size();
  const int64_t rows = pass.step()->rows;
  dx.Zero();
  DispatchFloating(dx.dtype(), [&]<class T>() {
    const T weight = Convert<T>(-scale_ / static_cast<double>(rows));
    for (int64_t r = 0; r < rows; ++r) dx.data<T>()[r * classes + labels[r]] = weight;
  });
}

bool IsLogSoftmaxThenNll(const Chain& chain) {
  const auto* first = chain.At<SoftmaxLayer>(0);
  return first != nullptr && first->is_log_over_whole_rows() &&
         chain.At<NllLossLayer>(1) != nullptr;
}

LAMINA_REGISTER(registry) {
  registry.Add<NllLossLayer>(
      "kNLLLoss", {.summary = "The negative log-likelihood of log-probabilities, with accuracy",
                   .settings = {"softmaxloss_conf"}});
  registry.Add<LogSoftmaxLossFusion<SoftmaxLossLayer>>("fuse_log_softmax");
}

}  // namespace lamina

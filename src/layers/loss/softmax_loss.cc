#include "layers/loss/softmax_loss.h"

#include <numeric>

#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "lamina/job.pb.h"
#include "layers/loss/top_k.h"

namespace lamina {

void SoftmaxLossLayer::Setup(const LayerProto& conf, SetupContext& net) {
  scale_ = conf.softmaxloss_conf().scale();
  top_k_ = conf.softmaxloss_conf().topk();
  SetupTopK(net, top_k_);
  const Shape& x = net.source(0).shape;
  net.AddOutput({x[0], x.row_size()});
  net.AddScratch({{x[0]}, DType::kFloat64});
  net.AddMetric("loss");
  net.AddMetric("accuracy");
  net.GradientReads(Reads::kSources);
}

void SoftmaxLossLayer::Compute(const Pass& pass, const Wanted& wanted) {
  const Blob& out = wanted.gradient != nullptr ? *wanted.gradient : *wanted.probabilities;
  const int32_t* labels = pass.source(1).data<int32_t>();
  const int64_t rows = pass.step()->rows;
  auto* losses = pass.buffer(0).data<double>();
  cpu::SoftmaxCrossEntropy(pass.source(0), labels, out, losses);
  if (wanted.metrics) {
    pass.metric(kLoss)->Add(scale_ * std::accumulate(losses, losses + rows, 0.0),
                            static_cast<double>(rows));
    CountTopK(pass, top_k_, pass.metric(kAccuracy));
  }
  if (wanted.gradient == nullptr) return;
  const int64_t classes = out.shape().row_size();
  DispatchReal(out.dtype(), [&]<class T>() {
    cpu::ParallelFor(out.shape()[0], classes, [&](int64_t begin, int64_t end) {
      for (int64_t r = begin; r < end; ++r) {
        T* row = out.data<T>() + r * classes;
        const auto weight = static_cast<T>(r < rows ? scale_ / static_cast<double>(rows) : 0);
        row[labels[r]] -= 1;
#pragma omp simd
        for (int64_t c = 0; c < classes; ++c) row[c] *= weight;
      }
    });
  });
}

LAMINA_REGISTER(registry) {
  registry.Add<SoftmaxLossLayer>(
      "kSoftmaxLoss", {.summary = "Softmax and cross-entropy against class labels, with accuracy",
                       .settings = {"softmaxloss_conf"}});
  registry.Add<SoftmaxLossFusion<SoftmaxLossLayer>>("fuse_loss");
}

}  // namespace lamina

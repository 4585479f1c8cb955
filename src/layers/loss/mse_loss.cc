#include "layers/loss/mse_loss.h"

#include <algorithm>

#include "base/fail.h"
#include "base/parallel.h"
#include "lamina/job.pb.h"

namespace lamina {

void MseLossLayer::Setup(const LayerProto& conf, SetupContext& net) {
  net.ExpectSources(2);
  const Shape& x = FeatureShape(net, 0);
  const BlobSpec& target = net.source(1);
  if (!IsFloating(target.dtype)) {
    Fail(
        "it needs targets, and got class labels. Integers are classes: save the targets as "
        "floats, or write srclayers: \"<input>:0\" to reconstruct the features");
  }
  if (target.shape.size() != x.size()) {
    Fail("a row has {} predicted values and {} targets; they must be as many", x.row_size(),
         target.shape.row_size());
  }
  euclidean_ = conf.type() == kEuclideanLoss;
  scale_ = euclidean_ ? static_cast<double>(x.row_size()) : conf.mseloss_conf().scale();
  if (euclidean_) {
    DeclarationOf(net).optimised_share = 0.5;
    DeclarationOf(net).constant_source = 1;
  }
  net.AddMetric("loss");
  net.AddMetric("rmse");
  net.GradientReads(Reads::kSources);
}

void MseLossLayer::ComputeFeature(Phase, const Pass& pass) {
  const int64_t count = pass.step()->rows * pass.source(0).shape().row_size();
  DispatchFullPrecision(pass.source(0).dtype(), [&]<class T>() {
    const T* x = pass.source(0).data<T>();
    const T* t = pass.source(1).data<T>();
    ParallelFor(kMetricSlots, count / kMetricSlots, [&](int64_t first, int64_t last) {
      for (int64_t slot = first; slot < last; ++slot) {
        const int64_t begin = count * slot / kMetricSlots;
        const int64_t end = count * (slot + 1) / kMetricSlots;
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = begin; i < end; ++i) sum += (x[i] - t[i]) * (x[i] - t[i]);
        pass.metric(kLoss)[slot].Add(scale_ * sum, static_cast<double>(end - begin));
        pass.metric(kSquaredError)[slot].Add(sum, static_cast<double>(end - begin));
      }
    });
  });
}

void MseLossLayer::ComputeGradient(const Pass& pass) {
  if (pass.wants_source_grad(0))
    ScaledDifference(pass, euclidean_ ? scale_ : 2 * scale_, pass.source_grad(0));
  if (pass.wants_source_grad(1))
    ScaledDifference(pass, euclidean_ ? 0 : -2 * scale_, pass.source_grad(1));
}

void MseLossLayer::ScaledDifference(const Pass& pass, double factor, const Blob& into) {
  const int64_t count = pass.step()->rows * into.shape().row_size();
  DispatchFullPrecision(into.dtype(), [&]<class T>() {
    const T* x = pass.source(0).data<T>();
    const T* t = pass.source(1).data<T>();
    T* out = into.data<T>();
    const auto weight = static_cast<T>(factor / static_cast<double>(count));
    ParallelSpans(count, 1, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = weight * (x[i] - t[i]);
    });
    std::fill(out + count, out + into.size(), T{0});
  });
}

LAMINA_REGISTER(registry) {
  registry.Add<MseLossLayer>(
      "kEuclideanLoss",
      {.summary = "The mean of each row's squared error; its gradient is that of half of it"});
  registry.Add<MseLossLayer>("kMSELoss", {.summary = "The mean squared error against targets",
                                          .settings = {"mseloss_conf"}});
}

}  // namespace lamina

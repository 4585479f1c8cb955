// With e = x - t: the mean of e^2 / 2 where |e| <= delta, and of delta (|e| - delta / 2) elsewhere.
#include <algorithm>

#include "lamina/plugin.h"
#include "robust.pb.h"

namespace {

class HuberLossLayer : public lamina::LossLayer {
 public:
  void Setup(const lamina::LayerProto& conf, lamina::SetupContext& net) override {
    net.ExpectSources(2);
    if (net.source(1).dtype != net.dtype() ||
        net.source(1).shape.size() != net.source(0).shape.size()) {
      throw lamina::Error("it needs a floating-point target for each value");
    }
    delta_ = static_cast<float>(conf.GetExtension(robust::huber).delta());
    net.AddMetric("loss");
  }

  void ComputeFeature(lamina::Phase, const lamina::Pass& pass) override {
    const float* x = pass.source(0).data<float>();
    const float* t = pass.source(1).data<float>();
    for (int64_t i = 0; i < RealValues(pass); ++i) {
      const float slope = std::clamp(x[i] - t[i], -delta_, delta_);
      pass.metric(0)->Add(slope * (x[i] - t[i] - slope / 2), 1);
    }
  }

  void ComputeGradient(const lamina::Pass& pass) override {
    const float* x = pass.source(0).data<float>();
    const float* t = pass.source(1).data<float>();
    const auto dx = pass.source_grad(0).span<float>();
    const auto dt = pass.source_grad(1).span<float>();
    const int64_t count = RealValues(pass);
    for (int64_t i = 0; i < std::ssize(dx); ++i) {
      dx[i] = i < count ? std::clamp(x[i] - t[i], -delta_, delta_) / static_cast<float>(count) : 0;
      dt[i] = -dx[i];
    }
  }

 private:
  // An epoch's last batch may end in padding, which must not count.
  static int64_t RealValues(const lamina::Pass& pass) {
    return pass.step()->rows * pass.source(0).shape().row_size();
  }

  float delta_ = 1;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<HuberLossLayer>("huber", {.summary = "Huber's loss, which outliers pull on less",
                                         .settings = {"[robust.huber]"}});
}

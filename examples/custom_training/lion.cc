// The Lion optimizer: every weight moves by the learning rate, against the sign of a blend of its
// gradient g and a running gradient m. It is made of ops, so it runs on the job's device.
//   w -= rate (sign(beta1 m + (1 - beta1) g) + weight_decay w)    m = beta2 m + (1 - beta2) g
#include "lamina/device_updater.h"
#include "lamina/ops.h"
#include "lamina/plugin.h"
#include "robust.pb.h"

namespace {

class LionUpdater : public lamina::DeviceUpdater {
 public:
  Needs Configure(const lamina::UpdaterProto& conf) override {
    settings_ = conf.GetExtension(robust::lion);
    return {.states = {"momentum"}, .scratch = 1, .elementwise = true};
  }

  void Enqueue(const lamina::DeviceParamUpdate& param) const override {
    using enum lamina::ops::Binary;
    using lamina::ops::Apply;
    const lamina::Blob& w = param.value;
    const lamina::Blob& g = param.grad;
    const lamina::Blob& m = param.states[0];
    const lamina::Blob& change = param.scratch[0];

    // beta m + (1 - beta) g is g + beta (m - g).
    Apply(kSubtract, m, g, m);
    Apply(kMultiply, m, settings_.beta1(), change);
    Apply(kAdd, change, g, change);
    Apply(kMultiply, m, settings_.beta2(), m);
    Apply(kAdd, m, g, m);

    // The gradient is no longer needed, so it is scratch. sign(x) is (x > 0) - (-x > 0).
    Apply(kGreater, change, 0.0, g);
    Apply(kMultiply, change, -1.0, change);
    Apply(kGreater, change, 0.0, change);
    Apply(kSubtract, g, change, change);

    if (param.weight_decay != 0) {
      Apply(kMultiply, w, param.weight_decay, g);
      Apply(kAdd, change, g, change);
    }
    Apply(kMultiply, change, param.learning_rate, change);
    Apply(kSubtract, w, change, w);
  }

 private:
  robust::Lion settings_;
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<LionUpdater>("lion", {.settings = {"[robust.lion]"}}); }

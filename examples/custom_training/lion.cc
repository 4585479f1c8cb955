// The Lion updater: every weight moves by the learning rate, against the sign of a running
// gradient.
#include "lamina/plugin.h"
#include "robust.pb.h"

namespace {

class LionUpdater : public lamina::Updater {
 public:
  int Setup(const lamina::UpdaterProto& conf) override {
    settings_ = conf.GetExtension(robust::lion);
    return 1;  // The running gradient.
  }

  void Update(const lamina::ParamUpdate& param) override {
    const auto w = param.value.span<float>();
    const auto g = param.grad.span<float>();
    const auto running = param.histories[0].span<float>();
    for (size_t i = 0; i < w.size(); ++i) {
      const double blend = settings_.beta1() * running[i] + (1 - settings_.beta1()) * g[i];
      const double sign = blend > 0 ? 1 : blend < 0 ? -1 : 0;
      w[i] -= static_cast<float>(param.learning_rate * (sign + param.weight_decay * w[i]));
      running[i] += static_cast<float>((1 - settings_.beta2()) * (g[i] - running[i]));
    }
  }

 private:
  robust::Lion settings_;
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<LionUpdater>("lion", {.settings = {"[robust.lion]"}}); }

// Optimizers to compare with others: Adam from ops, and Lion as a loop on the host.
#include <cmath>

#include "lamina/device_updater.h"
#include "lamina/job.pb.h"
#include "lamina/ops.h"
#include "lamina/plugin.h"

namespace lamina {
namespace {

// kAdam with its default betas, a param at a time.
class AdamFromOps : public DeviceUpdater {
 public:
  Needs Configure(const UpdaterProto& conf) override {
    epsilon_ = conf.delta();
    return {
        .states = {"mean", conf.momentum() == 0 ? "square" : "mean"}, .scratch = 1, .scalars = 1};
  }

  void Enqueue(const DeviceParamUpdate& param) const override {
    using enum ops::Binary;
    const Blob& g = param.grad;
    const Blob& t = param.scratch[0];
    ops::Apply(kMultiply, param.value, param.weight_decay, t);
    ops::Apply(kAdd, g, t, g);
    ops::Apply(ops::Unary::kSquare, g, t);
    Average(param, 0.9, param.states[0], g);
    Average(param, 0.999, param.states[1], t);
    ops::Apply(ops::Unary::kSqrt, t, t);
    ops::Apply(kAdd, t, epsilon_, t);
    ops::Apply(kDivide, g, t, g);
    ops::Apply(kMultiply, g, param.learning_rate, g);
    ops::Apply(kSubtract, param.value, g, param.value);
  }

 private:
  // Moves `mean` towards x, and then overwrites x with mean / (1 - beta^(step + 1)).
  static void Average(const DeviceParamUpdate& param, double beta, const Blob& mean,
                      const Blob& x) {
    using enum ops::Binary;
    const Blob& correction = param.scalars[0];
    ops::Apply(kMultiply, mean, beta, mean);
    ops::Apply(kMultiply, x, 1 - beta, x);
    ops::Apply(kAdd, mean, x, mean);
    // 1 - exp(-2 u) is 2 tanh(u) / (1 + tanh(u)), which loses no digits where u is small.
    ops::Apply(kAdd, param.step, 1.0, correction);
    ops::Apply(kMultiply, correction, -std::log(beta) / 2, correction);
    ops::Activate({ops::Activation::Kind::kTanh}, correction, correction);
    ops::Apply(ops::Unary::kReciprocal, correction, correction);
    ops::Apply(kAdd, correction, 1.0, correction);
    ops::Apply(kMultiply, correction, 0.5, correction);
    ops::Apply(kMultiply, mean, correction, x);
  }

  double epsilon_ = 0;
};

// Lion with betas of 0.9 and 0.99, in fp64.
class HostLion : public Updater {
 public:
  bool Supports(DType dtype) const override { return dtype == DType::kFloat64; }
  int Setup(const UpdaterProto&) override { return 1; }

  void Update(const ParamUpdate& param) override {
    for (int64_t i = 0; i < param.value.size(); ++i) {
      double& w = param.value.data<double>()[i];
      double& m = param.histories[0].data<double>()[i];
      const double g = param.grad.data<double>()[i];
      const double blend = 0.9 * m + 0.1 * g;
      w -= param.learning_rate * ((blend > 0) - (blend < 0) + param.weight_decay * w);
      m = 0.99 * m + 0.01 * g;
    }
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<AdamFromOps>("adam_from_ops");
  registry.Add<HostLion>("host_lion");
}

}  // namespace lamina

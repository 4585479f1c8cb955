#include "swish.h"

#include <cmath>

#include "swish.pb.h"

void SwishLayer::Setup(const lamina::LayerProto& conf, lamina::SetupContext& net) {
  net.ExpectSources(1);
  const double beta = conf.GetExtension(swish::conf).initial_beta();
  net.AddOutput(net.source(0).shape);
  net.AddParam("beta", net.source(0).shape.Row(), lamina::DefaultInit::Constant(beta));
}

void SwishLayer::ComputeFeature(lamina::Phase, const lamina::Pass& pass) {
  const auto x = pass.source(0).span<float>();
  const auto beta = pass.param(0).span<float>();
  const auto y = pass.output(0).span<float>();
  for (size_t i = 0; i < x.size(); ++i) y[i] = x[i] / (1 + std::exp(-beta[i % beta.size()] * x[i]));
}

void SwishLayer::ComputeGradient(const lamina::Pass& pass) {
  const auto x = pass.source(0).span<float>();
  const auto beta = pass.param(0).span<float>();
  const auto dy = pass.output_grad(0).span<float>();
  const auto dx = pass.source_grad(0).span<float>();
  const auto dbeta = pass.param_grad(0).span<float>();
  pass.param_grad(0).Zero();
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t feature = i % beta.size();
    const float gate = 1 / (1 + std::exp(-beta[feature] * x[i]));
    const float bend = x[i] * gate * (1 - gate);
    dx[i] = dy[i] * (gate + beta[feature] * bend);
    dbeta[feature] += dy[i] * x[i] * bend;
  }
}

LAMINA_REGISTER(registry) {
  registry.Add<SwishLayer>("swish", {.summary = "x * sigmoid(beta * x), with a learned beta",
                                     .settings = {"[swish.conf]"}});
}

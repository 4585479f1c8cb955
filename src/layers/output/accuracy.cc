#include "layers/output/accuracy.h"

#include "lamina/job.pb.h"
#include "layers/loss/top_k.h"

namespace lamina {

void AccuracyLayer::Setup(const LayerProto& conf, SetupContext& net) {
  top_k_ = conf.argsort_conf().topk();
  SetupTopK(net, top_k_);
  net.AddMetric("accuracy");
}

void AccuracyLayer::ComputeFeature(Phase, const Pass& pass) {
  CountTopK(pass, top_k_, pass.metric(0));
}

LAMINA_REGISTER(registry) {
  registry.Add<AccuracyLayer>(
      "kAccuracy",
      {.summary = "Reports top-k accuracy against class labels", .settings = {"argsort_conf"}});
}

}  // namespace lamina

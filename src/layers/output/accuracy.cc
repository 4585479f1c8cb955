// Reports the fraction of labels that are among their k best scores.
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "layers/loss/class_scores.h"

namespace lamina {
namespace {

class AccuracyLayer : public Floating<OutputLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    const ArgSortProto& own = conf.argsort_conf();
    SoftmaxLossProto as_loss;
    as_loss.set_topk(own.topk());
    if (own.has_ignore_label()) as_loss.set_ignore_label(own.ignore_label());
    if (own.has_axis()) as_loss.set_axis(own.axis());
    classes_.Setup(as_loss, net);
    net.AddMetric("accuracy");
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    CrossEntropyOp task = classes_.TaskOf(pass);
    task.accuracy = pass.metric(0);
    RunOp(task);
  }

 private:
  ClassScores classes_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<AccuracyLayer>(
      registry, "kAccuracy",
      {.summary = "Reports top-k accuracy against class labels", .settings = {"argsort_conf"}});
}

}  // namespace lamina

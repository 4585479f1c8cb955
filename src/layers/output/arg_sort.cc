// The indices of each row's k best scores, best first, as floats. Ties go to the higher index.
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "ops/top_k.h"

namespace lamina {
namespace {

class ArgSortLayer : public FullPrecision<OutputLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    net.ExpectSources(1);
    const Shape& x = FeatureShape(net, 0);
    const int k = conf.argsort_conf().topk();
    if (k > x.row_size())
      Fail("topk is {}, and must be in [1, {}], the number of scores", k, x.row_size());
    net.AddOutput({x[0], k});
    net.Declare(Trait::kMakesIndices);
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(TopKOp{pass.source(0), pass.output(0)});
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<ArgSortLayer>(
      registry, "kArgSort",
      {.summary = "The indices of the k best scores", .settings = {"argsort_conf"}});
}

}  // namespace lamina

// Reports how well predicted masks overlap the labels. With P and T the pixels of a class in all
// predictions and in all labels,
//   iou = |P and T| / |P or T|    dice = 2 |P and T| / (|P| + |T|)
// and each is averaged over the classes that occur in either.
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/built_in.h"
#include "ops/overlap.h"

namespace lamina {
namespace {

class IouLayer : public Floating<OutputLayer> {
 public:
  void Setup(const LayerProto& conf, SetupContext& net) override {
    constexpr int64_t kMostClasses = 4096;
    net.ExpectSources(2);
    const Shape& x = FeatureShape(net, 0);
    const BlobSpec& labels = net.source(1);
    if (x.rank() < 2 || labels.dtype != DType::kInt32 || labels.shape.size() * x[1] != x.size()) {
      Fail(
          "it needs scores of [batch, classes, height, width], and a class number for each of "
          "their pixels");
    }
    if (x[1] > kMostClasses) Fail("it has {} classes, and may have {}", x[1], kMostClasses);
    std::optional<int32_t> ignored;
    if (conf.iou_conf().has_ignore_label()) ignored_ = *(ignored = conf.iou_conf().ignore_label());
    net.DeclareClassLabels({1, std::max<int64_t>(x[1], 2), ignored, 1});
    net.UseLayouts(Layout::kChannelsLast, Layout::kChannelsLast);
    net.AddScratch(labels);
    for (int64_t c = 0; c < x[1]; ++c) {
      net.AddMetric("iou");
      net.AddMetric("dice");
    }
  }

  void ComputeFeature(Phase, const Pass& pass) override {
    RunOp(OverlapOp{pass.source(0), pass.source(1), ignored_, pass.step(), pass.buffer(0),
                    pass.metric(0)});
  }

 private:
  int64_t ignored_ = INT64_MIN;
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<IouLayer>(
      registry, "kIoU",
      {.summary = "Reports the mean intersection over union, and the Dice score, of masks",
       .settings = {"iou_conf"}});
}

}  // namespace lamina

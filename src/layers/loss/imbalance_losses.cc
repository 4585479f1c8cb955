// The losses for rare positives. Both take scores before a sigmoid.
#include <fmt/format.h>

#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/formula/formula_layer.h"
#include "layers/loss/loss_formulas.h"

namespace lamina {
namespace {

// As torchvision's sigmoid_focal_loss. Where a score is so right that `miss` is 0, a power below 1
// would have an infinite gradient.
class FocalLossLayer : public FormulaBased<LossLayer> {
  Scores scores() const override { return Scores::kSigmoidLogits; }

  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    const FocalLossProto& own = conf.focalloss_conf();
    return AsLossOfLogits(
        {.expression = "miss = max(t * sigmoid(-x) + (1 - t) * sigmoid(x), 1e-30); "
                       "loss = (positive * t + negative * (1 - t)) * pow(miss, gamma) * "
                       "(softplus(x) - t * x)",
         .numbers = {{"gamma", own.gamma()},
                     {"positive", own.has_alpha() ? own.alpha() : 1},
                     {"negative", own.has_alpha() ? 1 - own.alpha() : 1}}},
        net, own.scale(), own.label_smoothing());
  }
};

// One minus the soft Dice coefficient of each row, or of each channel of an image.
class DiceLossLayer : public FormulaBased<LossLayer> {
  Scores scores() const override { return Scores::kSigmoidLogits; }

  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    const int rank = net.source(0).shape.rank();
    if (rank < 2) Fail("its source needs an axis of scores after the batch axis");
    std::string axes;
    for (int axis = rank > 3 ? 2 : 1; axis < rank; ++axis) axes += fmt::format(", {}", axis);
    Formula formula{
        .expression = fmt::format(
            "p = sigmoid(x); loss = 1 - (2 * sum(p * t{0}) + smooth) / (sum(p + t{0}) + smooth)",
            axes),
        .numbers = {{"smooth", conf.diceloss_conf().smooth()}}};
    if (net.num_sources() == 3) formula.source_views[2] = Shape();
    return AsLossOfLogits(std::move(formula), net, conf.diceloss_conf().scale(), 0);
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<FocalLossLayer>(
      registry, "kFocalLoss",
      {.summary = "Sigmoid cross-entropy that discounts the scores that are right already",
       .settings = {"focalloss_conf"}});
  AddForEveryDevice<DiceLossLayer>(registry, "kDiceLoss",
                                   {.summary = "One minus the overlap of sigmoid(x) with a mask",
                                    .settings = {"diceloss_conf"}});
}

}  // namespace lamina

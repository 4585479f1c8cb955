// y = (x - mean) / sqrt(variance + epsilon) * weight + bias, as PyTorch's GroupNorm. The mean and
// the variance are those of one row's group of channels, with all their pixels.
#include "base/fail.h"
#include "lamina/job.pb.h"
#include "layers/formula/formula_layer.h"

namespace lamina {
namespace {

class GroupNormLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    const Shape& x = net.source(0).shape;
    if (x.rank() < 2) Fail("its source needs an axis of channels after the batch axis");
    const int64_t groups = conf.groupnorm_conf().groups();
    if (x[1] % groups != 0)
      Fail("groups is {}, which does not divide the {} channels", groups, x[1]);
    const Shape of_channels{groups, x[1] / groups, 1};
    return {.expression =
                "d = x - mean(x, 2, 3); d * rsqrt(mean(d * d, 2, 3) + epsilon) * weight + bias",
            .numbers = {{"epsilon", conf.groupnorm_conf().epsilon()}},
            .params = {{"weight", {x[1]}, 1, of_channels}, {"bias", {x[1]}, 0, of_channels}},
            .source_views = {{0, {groups, x[1] / groups, x.Count(2, x.rank())}}},
            .output_view = x.Row(),
            .channel_axes = 2};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<GroupNormLayer>(
      registry, "kGroupNorm",
      {.summary = "Normalises each row in groups of channels, then scales and shifts each channel",
       .settings = {"groupnorm_conf"}});
}

}  // namespace lamina

// y = x / sqrt(mean(x^2) + epsilon) * weight, over the axes from `axis` on, as PyTorch's RMSNorm.
#include <fmt/format.h>

#include "lamina/job.pb.h"
#include "layers/formula/formula_layer.h"

namespace lamina {
namespace {

class RmsNormLayer : public FormulaBased<NeuronLayer> {
  Formula Define(const LayerProto& conf, SetupContext& net) const override {
    const Shape& x = net.source(0).shape;
    const int first = ResolveRowAxis(x, conf.layernorm_conf().axis(), "axis");
    std::string axes;
    for (int axis = first; axis < x.rank(); ++axis) axes += fmt::format(", {}", axis);
    const Shape normalized(std::vector<int64_t>(x.dims().begin() + first, x.dims().end()));
    return {.expression = fmt::format("x * rsqrt(mean(x * x{}) + epsilon) * weight", axes),
            .numbers = {{"epsilon", conf.layernorm_conf().epsilon()}},
            .params = {{"weight", normalized, 1}}};
  }
};

}  // namespace

LAMINA_REGISTER(registry) {
  AddForEveryDevice<RmsNormLayer>(
      registry, "kRMSNorm",
      {.summary = "Divides features by their root mean square, and scales them",
       .settings = {"layernorm_conf"}});
}

}  // namespace lamina

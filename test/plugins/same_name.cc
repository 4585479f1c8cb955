#include "lamina/plugin.h"

namespace {

class Impostor : public lamina::OutputLayer {
 public:
  void Setup(const lamina::LayerProto&, lamina::SetupContext&) override {}
  void ComputeFeature(lamina::Phase, const lamina::Pass&) override {}
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<Impostor>("swish"); }

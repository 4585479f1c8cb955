#include "core/dispatch.h"
#include "core/fusion.h"
#include "net/plan.h"

namespace lamina {

// Only where the step is w -= rate * g and nothing else: one user, no scale, no decay.
void FuseUpdates(Plan& plan) {
  const PlanOptions& options = plan.options;
  if (!options.learns || !options.descent_weight_decay || !IsReal(options.setting.dtype)) return;
  if (!options.Enabled(kFusePass) || !options.Enabled(kFuseUpdatePass)) return;
  for (Call& call : plan.calls) {
    auto* layer = dynamic_cast<DescendingLayer*>(call.node->layer.get());
    if (call.kind != Call::Kind::kGradient || layer == nullptr || call.node->on_host) continue;
    for (int i = 0; i < std::ssize(call.node->params); ++i) {
      Param& param = *call.node->params[i];
      const bool plain = param.users == 1 && param.conf.lr_scale() == 1 &&
                         *options.descent_weight_decay * param.conf.wd_scale() == 0;
      if (!plain || !layer->DescendInPlace(i)) continue;
      call.operands.param_grads[i] = call.operands.params[i];
      param.update = Param::Update::kInProduct;
    }
  }
}

}  // namespace lamina

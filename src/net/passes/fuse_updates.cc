#include <cmath>

#include "layers/fusion.h"
#include "net/plan.h"
#include "runtime/dispatch.h"

namespace lamina {
namespace {

// Whether the step is w -= rate * g and nothing else.
bool IsPlainSgd(const UpdateRule& rule, const UpdateChunk& chunk) {
  return rule.kind == UpdateRule::kSgd && !std::isfinite(rule.clip_high) && chunk.lr_scale == 1 &&
         chunk.weight_decay == 0;
}

}  // namespace

void FuseUpdates(Plan& plan) {
  const PlanOptions& options = plan.options;
  if (!options.learns || !options.update || !IsFullPrecision(options.setting.dtype)) return;
  if (!options.Enabled(kFusePass) || !options.Enabled(kFuseUpdatePass)) return;
  const UpdateTask& task = *options.update->task;
  if (task.rule.clip_norm > 0) return;  // Every gradient is then needed before any update.
  for (Call& call : plan.calls) {
    if (call.kind != Call::Kind::kGradient || call.node->on_host) continue;
    auto* updating = dynamic_cast<FusedUpdateLayer*>(call.node->layer.get());
    auto* fused_sgd = dynamic_cast<FusedSgdLayer*>(call.node->layer.get());
    for (int i = 0; i < std::ssize(call.node->params); ++i) {
      Param& param = *call.node->params[i];
      if (param.users != 1 || param.update != Param::Update::kByUpdater) continue;
      const UpdateChunk chunk = WholeChunk(param, options.update->weight_decay);
      if (updating != nullptr) {
        updating->FuseUpdate(i, task, chunk);
        param.update = Param::Update::kByLayer;
      } else if (fused_sgd != nullptr && IsPlainSgd(task.rule, chunk) && fused_sgd->FuseSgd(i)) {
        param.update = Param::Update::kInGemm;
      } else {
        continue;
      }
      call.operands.param_grads[i] = call.operands.params[i];
    }
  }
}

}  // namespace lamina

#include <utility>

#include "layers/fusion.h"
#include "net/plan.h"

namespace lamina {
namespace {

// Whether the call took over the sum that follows it.
bool TakeOver(Plan& plan, Call& call, const Call& sum) {
  if (call.kind != Call::Kind::kGradient || sum.kind != Call::Kind::kAccumulate) return false;
  int& part = call.operands.source_grads[0];
  auto* layer = dynamic_cast<AccumulatingLayer*>(call.node->layer.get());
  if (sum.operands.sources[0] != part || layer == nullptr || !layer->AddSourceGradient())
    return false;
  part = plan.AddView(sum.operands.outputs[0], Shape(plan.tensors[part].spec.shape));
  return true;
}

}  // namespace

void FuseSums(Plan& plan) {
  if (!plan.options.Enabled(kFusePass) || !plan.options.Enabled(kFuseSumPass)) return;
  std::vector<Call> calls;
  for (Call& call : plan.calls) {
    if (calls.empty() || !TakeOver(plan, calls.back(), call)) {
      calls.push_back(std::move(call));
    } else {
      calls.back().adds = true;
    }
  }
  plan.calls = std::move(calls);
}

}  // namespace lamina

#include <utility>

#include "layers/fusion.h"
#include "net/plan.h"

namespace lamina {
namespace {

// Whether the call took over the sum that follows it.
bool TakeOver(Plan& plan, Call& call, const Call& sum) {
  if (call.kind != Call::Kind::kGradient || sum.kind != Call::Kind::kAccumulate) return false;
  auto* layer = dynamic_cast<AccumulatingLayer*>(call.node->layer.get());
  if (layer == nullptr || call.adds) return false;
  int& part = call.operands.source_grads[0];
  const bool in_place = sum.operands.sources[0] == part;
  if (!in_place && sum.operands.outputs[0] != part) return false;
  // A staging buffer would hide the earlier gradient from the layer.
  const BlobSpec spec = plan.tensors[part].spec;
  if (call.node->on_host || spec.dtype != call.node->declared.sources[0].dtype ||
      !layer->AddSourceGradient(in_place))
    return false;
  const int earlier =
      plan.AddView(in_place ? sum.operands.outputs[0] : sum.operands.sources[0], spec.shape);
  call.operands.output_grads.push_back(earlier);
  if (in_place) part = earlier;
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

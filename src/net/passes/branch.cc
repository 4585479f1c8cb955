// The side stream has one call at a time, so that little memory has to outlast its place in the
// list.
#include <algorithm>
#include <optional>
#include <utility>

#include "net/plan.h"

namespace lamina {
namespace {

constexpr int64_t kLarge = 1 << 20;

bool MayPart(const Call& call) {
  return call.kind == Call::Kind::kGradient && !call.node->on_host &&
         call.node->declared.Has(Trait::kSeparableGradient) && call.wants_a_source() &&
         call.wants_a_param() && std::ranges::all_of(call.node->params, [](const Param* p) {
           return p->users == 1 && p->update != Param::Update::kInGemm;
         });
}

// Takes the params' gradients out of `call`, into one with scratch of its own.
Call Part(Plan& plan, Call& call) {
  Call part = call;
  part.on_side_stream = true;
  part.adds = false;
  part.wants_source_grads.assign(part.wants_source_grads.size(), false);
  part.operands.source_grads.assign(part.operands.source_grads.size(), kNoTensor);
  call.wants_param_grads.assign(call.wants_param_grads.size(), false);
  for (size_t i = 0; i < part.operands.buffers.size(); ++i) {
    const Declaration::Buffer& buffer = call.node->declared.buffers[i];
    if (!buffer.saved) part.operands.buffers[i] = plan.Add({buffer.spec});
  }
  return part;
}

}  // namespace

// With several ranks, the sums of gradients are that branch.
void Branch(Plan& plan) {
  const Setting& setting = plan.options.setting;
  if (!plan.options.Enabled(kBranchPass) || !setting.split.whole() ||
      setting.device->kind() != DeviceKind::kGpu)
    return;
  std::vector<Call> calls;
  std::optional<Call> join;
  for (Call& call : plan.calls) {
    if (!MayPart(call)) {
      calls.push_back(std::move(call));
      continue;
    }
    Call part = Part(plan, call);
    // A large GEMM fills the card, so the side stream gains more beside the calls after it.
    const bool late = plan.tensors[call.operands.output_grads[0]].spec.shape.size() >= kLarge;
    if (late) calls.push_back(call);
    if (join) calls.push_back(std::move(*join));
    join = {Call::Kind::kJoin, part.node, part.operands};
    calls.push_back(std::move(part));
    if (!late) calls.push_back(std::move(call));
  }
  if (join) calls.push_back(std::move(*join));
  plan.calls = std::move(calls);
}

}  // namespace lamina

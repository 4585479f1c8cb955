// In the backward pass, the side stream has one call at a time, so that little memory has to
// outlast its place in the list.
#include <algorithm>
#include <optional>
#include <utility>

#include "layers/fusion.h"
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
Call TakeParamGradients(Plan& plan, Call& call) {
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

// The packing starts after the input layer, and ends before the first layer that needs it. The
// net's first layer with params packs its own, so that there is work to run beside the others.
void PackAhead(Plan& plan) {
  std::vector<Call> packing;
  std::vector<Call>& calls = plan.calls;
  const auto first = std::ranges::find_if(calls, [](const Call& call) {
    return call.node->spec->role != Role::kInput && !call.node->params.empty();
  });
  if (plan.spec.phase != Phase::kTrain || first == calls.end()) return;
  const ptrdiff_t start = first - calls.begin();
  ptrdiff_t join = 0;
  for (ptrdiff_t i = start + 1; i < std::ssize(calls) && calls[i].kind == Call::Kind::kFeature;
       ++i) {
    const Node& node = *calls[i].node;
    auto* layer = dynamic_cast<ParamPacker*>(node.layer.get());
    const bool stored_in_16_bits = std::ranges::any_of(
        node.params, [](const Param* param) { return !IsFullPrecision(param->dtype); });
    if (layer == nullptr || node.spec->conf.recompute() || stored_in_16_bits || !layer->PackAhead())
      continue;
    if (packing.empty()) join = i;
    Call& call = packing.emplace_back(calls[i]);
    call.part = Call::Part::kPackParams;
    call.on_side_stream = true;
    for (auto* unused : {&call.operands.sources, &call.operands.outputs})
      unused->assign(unused->size(), kNoTensor);
    for (size_t b = 0; b < call.operands.buffers.size(); ++b) {
      if (!node.declared.buffers[b].saved) call.operands.buffers[b] = kNoTensor;
    }
  }
  if (packing.empty()) return;
  calls.insert(calls.begin() + join, Call{Call::Kind::kJoin, packing[0].node});
  calls.insert(calls.begin() + start, packing.begin(), packing.end());
}

}  // namespace

// With several ranks, the sums of gradients are that branch.
void Branch(Plan& plan) {
  const Setting& setting = plan.options.setting;
  if (!plan.options.Enabled(kBranchPass) || !setting.split.whole() ||
      setting.device->kind() != DeviceKind::kGpu)
    return;
  PackAhead(plan);
  std::vector<Call> calls;
  std::optional<Call> join;
  for (Call& call : plan.calls) {
    if (!MayPart(call)) {
      calls.push_back(std::move(call));
      continue;
    }
    Call part = TakeParamGradients(plan, call);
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
